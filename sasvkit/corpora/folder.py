"""A user's own recordings: `<speaker>/[<session>/]<file>`, with spoofs of a speaker under `<speaker>/spoof/`.

A subfolder may have any name, so one that only hints at spoofs is refused rather than taken for a session.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from sasvkit.audio.read import audio_files
from sasvkit.base.errors import SasvkitError
from sasvkit.corpora.sets import CorpusSet, Request
from sasvkit.corpora.splitting import split_speakers

EXPECTED = "one folder of recordings for each speaker"
OPTIONS = ("dev_share", "eval_share", "seed")
DEFAULT_SHARES = {"dev": 0.1, "eval": 0.1}

# These patterns are matched with the result of _words.
_SPOOF_FOLDER = re.compile(r"spoof(s|ed|ing)?|(deep ?)?fake[sd]?")
_GENUINE_FOLDER = re.compile(r"bona ?fide|genuine|real|authentic")
_HINT_IN_ANY_NAME = re.compile(r"spoof|fake|\b(synth|clon(e|ing)|generated\b|tts\b)")
# These are also names of people, or turn up by chance in the names of files.
_HINT_IN_SUBFOLDER = re.compile(
    r"\b(replay|attack|conver(sion|ted)|artificial|impost|imperson|imitat|forge[dr]|manipulat|fraud|adversarial"
    r"|vocod|eleven ?labs|tacotron|text to speech|tts|([gx]tts|ai|r?vc|vits|gan|not? (real|genuine))\b)"
)
_REMEDY = "put spoofs under <speaker>/spoof/[<attack>/], or all the speaker's bona fide speech under <speaker>/genuine/"


def read(request: Request) -> Iterator[CorpusSet]:
    files = audio_files(request.root)
    if not files:
        return
    rows = [_describe(request.root, file) for file in files]
    _refuse_unmarked_beside_genuine(request.root, files)
    yield from split_speakers(pd.DataFrame(rows, dtype="str"), request, DEFAULT_SHARES)


def _describe(root: Path, file: str) -> dict[str, str]:
    """The row of one recording, whose path from `root` is `file`."""
    if "/" not in file:
        raise SasvkitError(f"{root / file} is in no speaker's folder; move it into one, or out of {root}.")
    speaker, *subfolders, _ = file.split("/")
    if _says_spoof(speaker) or _says_genuine(speaker):
        raise SasvkitError(
            f"{root / speaker} would count as a speaker; give each speaker a folder, "
            "with spoofs under <speaker>/spoof/[<attack>/]."
        )
    attack = _attack(subfolders)
    if _is_doubtful(file, is_spoof=attack is not None):
        raise SasvkitError(f"{root / file}: its path leaves in doubt whether it is genuine or spoofed; {_REMEDY}.")
    return {
        "id": _as_id(file),
        "path": f"{root}/{file}",
        "speaker": _as_id(speaker),
        "session": "/".join(subfolders),
        "label": "spoof" if attack else "bonafide",
        "attack": _as_id(attack or "bonafide"),
    }


def _attack(subfolders: list[str]) -> str | None:
    """The name of the folder inside the spoof folder, or `spoof` if there is none. It is None for genuine speech."""
    for depth, name in enumerate(subfolders):
        if _says_spoof(name):
            inner = subfolders[depth + 1 :]
            return inner[0] if inner else "spoof"
    return None


def _is_doubtful(file: str, is_spoof: bool) -> bool:
    """Whether the folders say both genuine and spoof, or say neither while some name hints at a spoof."""
    speaker, *subfolders, name = file.split("/")
    is_genuine = any(map(_says_genuine, subfolders))
    if is_genuine or is_spoof:
        return is_genuine and is_spoof
    if any(_HINT_IN_SUBFOLDER.search(_words(subfolder)) for subfolder in subfolders):
        return True
    return any(_HINT_IN_ANY_NAME.search(_words(part)) for part in (speaker, *subfolders, name))


def _refuse_unmarked_beside_genuine(root: Path, files: list[str]) -> None:
    """A user who marks a folder as genuine implies that the folders beside it are not, whatever their names."""
    folders = sorted({file.rpartition("/")[0] for file in files})
    parents_of_genuine: set[Path] = set()
    unmarked = []
    for folder in map(Path, folders):
        places = [folder, *folder.parents]
        parents_of_genuine.update(place.parent for place in places if _says_genuine(place.name))
        if not any(_says_genuine(name) or _says_spoof(name) for name in folder.parts):
            unmarked.append(folder)
    for folder in unmarked:
        if parents_of_genuine.intersection(folder.parents):
            raise SasvkitError(
                f"{root / folder} lies beside a folder of genuine speech, but does not say what it holds; {_REMEDY}."
            )


def _says_spoof(name: str) -> bool:
    return _SPOOF_FOLDER.fullmatch(_words(name)) is not None


def _says_genuine(name: str) -> bool:
    return _GENUINE_FOLDER.fullmatch(_words(name)) is not None


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    """The words of a name, in lower case and without digits: `myFakes_2` becomes `my fakes`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", spaced.lower()))


def _as_id(text: str) -> str:
    """Kaldi's ids hold no separators, so those are written as in a URL."""
    return re.sub(r'[\s,;"%]', lambda found: quote(found[0]), text)
