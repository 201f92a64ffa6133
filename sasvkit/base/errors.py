"""The errors that users can act on."""

from collections.abc import Iterable
from itertools import islice


class SasvkitError(Exception):
    """Bad input or a bad state. The message names the cause and the remedy."""


class AudioError(SasvkitError):
    """One recording cannot be used. Training skips it; everything else stops."""


def first_few(names: Iterable[object], shown: int = 3) -> str:
    """The start of a list of offenders, for a message."""
    start = [shorten(str(name)) for name in islice(names, shown + 1)]
    return ", ".join(start[:shown] + ["..."] * (len(start) > shown))


def shorten(text: str, length: int = 160) -> str:
    return text if len(text) <= length else text[:length] + "..."
