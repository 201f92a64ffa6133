"""Which branches may run the Python code that they name.

The marks lie in the user's own configuration folder, so an experiment or a pack cannot bring its own.
"""

import os
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.storage import digest, file_digest, write_text


def _mark(record: Path) -> Path:
    """It holds for that very record in that very place."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return home / "sasvkit" / "trusted" / digest(str(record.resolve()), file_digest(record))


def trust(record: Path) -> None:
    try:
        write_text(_mark(record), f"{record.resolve()}\n")
    except OSError as error:
        log(f"{_mark(record).parent} cannot be written ({error.strerror}), so later commands will need --allow-code.")


def is_trusted(record: Path) -> bool:
    return _mark(record).is_file()
