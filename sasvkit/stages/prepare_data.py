"""`prepare-data`: from a corpus's name and folder to data directories."""

import inspect
import os
from pathlib import Path
from typing import Any

from sasvkit.base.errors import SasvkitError
from sasvkit.corpora import asvspoof5, asvspoof2019, folder, spoofceleb, voxceleb
from sasvkit.corpora.sets import write_sets

CORPORA: dict[str, Any] = {
    "spoofceleb": spoofceleb,
    "asvspoof5": asvspoof5,
    "asvspoof2019": asvspoof2019,
    "voxceleb": voxceleb,
    "folder": folder,
}


def prepare(corpus: str, root: Path, output: Path, overwrite: bool = False, **options: Any) -> list[list[object]]:
    """`options` that are not None go to the corpus's reader."""
    if corpus not in CORPORA:
        raise SasvkitError(f"unknown corpus '{corpus}'; use {', '.join(CORPORA)}.")
    module = CORPORA[corpus]
    options = {name: value for name, value in options.items() if value is not None}
    if unused := sorted(set(options) - set(inspect.signature(module.read).parameters)):
        raise SasvkitError(f"--{unused[0].replace('_', '-')} does not apply to {corpus}; leave it out.")
    parts = list(module.read(Path(os.path.abspath(root)), **options)) if root.is_dir() else []
    if not parts:
        state = f"holds no {corpus} corpus" if root.is_dir() else "is not a folder"
        raise SasvkitError(f"{root} {state}; give the folder that has {module.EXPECTED}.")
    return write_sets(parts, output, overwrite)
