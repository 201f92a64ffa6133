"""The errors that users can act on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

EXPORT_OR_INSTALL = "use --precision int8 on a system that `sasvkit export` has exported, or run `pip install .`."


class SasvkitError(Exception):
    """Bad input or a bad state. The message names the cause and the remedy."""


class AudioError(SasvkitError):
    """One recording cannot be used. Training skips it; everything else stops."""


@contextmanager
def explaining_missing_packages() -> Iterator[None]:
    """An install without torch leaves out all that only training and reports need."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise SasvkitError(f"this needs {error.name}, which is not installed; {EXPORT_OR_INSTALL}") from None


def first_few(names: Iterable[object], shown: int = 3) -> str:
    """The start of a list of offenders, for a message."""
    start = [shorten(str(name)) for name in islice(names, shown + 1)]
    return ", ".join(start[:shown] + ["..."] * (len(start) > shown))


def shorten(text: str, length: int = 160) -> str:
    return text if len(text) <= length else text[:length] + "..."
