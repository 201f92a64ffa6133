"""What the commands that judge recordings share: their arguments, their error lines and their exit status."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

from typer import Exit, Option

from sasvkit.base.console import print_error
from sasvkit.base.errors import SasvkitError

if TYPE_CHECKING:
    from sasvkit.system.recordings import Excerpt

STDIN = "-"
REJECTED, ERROR = 1, 2
Start = Annotated[float, Option(help="Use each recording only from this second on.")]
End = Annotated[float | None, Option(help="Use each recording only up to this second.")]


def recordings(names: Sequence[str], start: float = 0, end: float | None = None) -> list[Excerpt]:
    from sasvkit.system.recordings import Excerpt

    if names.count(STDIN) > 1:
        raise SasvkitError("standard input (-) can be read only once; save the other recordings to files.")
    return [Excerpt(sys.stdin.buffer if name == STDIN else Path(name), start, end) for name in names]


def with_folders_opened(names: Sequence[str]) -> list[str]:
    """Each folder gives way to the recordings under it."""
    from sasvkit.audio.read import audio_files

    opened = []
    for name in names:
        if name == STDIN or not Path(name).is_dir():
            opened.append(name)
            continue
        files = audio_files(Path(name))
        if not files:
            raise SasvkitError(f"{name} holds no recordings; check the path.")
        opened += [str(Path(name, file)) for file in files]
    return opened


def finish(results: Sequence[Any], passes: Callable[[Any], bool]) -> NoReturn:
    """Exit with 2 if a recording could not be judged, or else with 1 unless all pass."""
    from sasvkit.system.recordings import Unusable

    errors = [result.error for result in results if isinstance(result, Unusable)]
    for error in errors:
        print_error(error)
    if errors:
        raise Exit(ERROR)
    raise Exit(0 if all(map(passes, results)) else REJECTED)
