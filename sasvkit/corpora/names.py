"""What the names of folders say about the audio in them, and how any name becomes an id."""

import re
from functools import lru_cache
from urllib.parse import quote

# These patterns are matched with the result of `words`.
_SPOOF_FOLDER = re.compile(r"spoof(s|ed|ing)?|(deep ?)?fake[sd]?")
_GENUINE_FOLDER = re.compile(r"bona ?fide|genuine|real|authentic")


def says_spoof(name: str) -> bool:
    return _SPOOF_FOLDER.fullmatch(words(name)) is not None


def says_genuine(name: str) -> bool:
    return _GENUINE_FOLDER.fullmatch(words(name)) is not None


def attack_of(subfolders: list[str]) -> str | None:
    """The name of the folder inside the spoof folder, or `spoof` if there is none. It is None for genuine speech."""
    for depth, name in enumerate(subfolders):
        if says_spoof(name):
            inner = subfolders[depth + 1 :]
            return inner[0] if inner else "spoof"
    return None


@lru_cache(maxsize=1024)
def words(name: str) -> str:
    """The words of a name, in lower case and without digits: `myFakes_2` becomes `my fakes`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))


def as_id(text: str) -> str:
    """Kaldi's ids hold no separators, so those are written as in a URL."""
    return re.sub(r'[\s,;"%]', lambda found: quote(found[0]), text)
