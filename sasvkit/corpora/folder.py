"""A user's own recordings: `<speaker>/[<session>/]<file>`, with spoofs of a speaker under `<speaker>/spoof/`.

A subfolder may have any name, so one that only hints at spoofs is refused rather than taken for a session.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sasvkit.audio.read import audio_files
from sasvkit.base.errors import SasvkitError
from sasvkit.corpora.names import as_id, attack_of, says_genuine, says_spoof, words
from sasvkit.corpora.sets import CorpusSet, Request
from sasvkit.corpora.splitting import split_speakers

EXPECTED = "one folder of recordings for each speaker"
OPTIONS = ("dev_share", "eval_share", "seed")
DEFAULT_SHARES = {"dev": 0.1, "eval": 0.1}

# These patterns are matched with the result of `words`.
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
    if says_spoof(speaker) or says_genuine(speaker):
        raise SasvkitError(
            f"{root / speaker} would count as a speaker; give each speaker a folder, "
            "with spoofs under <speaker>/spoof/[<attack>/]."
        )
    attack = attack_of(subfolders)
    if _is_doubtful(file, is_spoof=attack is not None):
        raise SasvkitError(f"{root / file}: its path leaves in doubt whether it is genuine or spoofed; {_REMEDY}.")
    return {
        "id": as_id(file),
        "path": f"{root}/{file}",
        "speaker": as_id(speaker),
        "session": "/".join(subfolders),
        "label": "spoof" if attack else "bonafide",
        "attack": as_id(attack or "bonafide"),
    }


def _is_doubtful(file: str, is_spoof: bool) -> bool:
    """Whether the folders say both genuine and spoof, or say neither while some name hints at a spoof."""
    speaker, *subfolders, name = file.split("/")
    is_genuine = any(map(says_genuine, subfolders))
    if is_genuine or is_spoof:
        return is_genuine and is_spoof
    if any(_HINT_IN_SUBFOLDER.search(words(subfolder)) for subfolder in subfolders):
        return True
    return any(_HINT_IN_ANY_NAME.search(words(part)) for part in (speaker, *subfolders, name))


def _refuse_unmarked_beside_genuine(root: Path, files: list[str]) -> None:
    """A user who marks a folder as genuine implies that the folders beside it are not, whatever their names."""
    folders = sorted({file.rpartition("/")[0] for file in files})
    parents_of_genuine: set[Path] = set()
    unmarked = []
    for folder in map(Path, folders):
        places = [folder, *folder.parents]
        parents_of_genuine.update(place.parent for place in places if says_genuine(place.name))
        if not any(says_genuine(name) or says_spoof(name) for name in folder.parts):
            unmarked.append(folder)
    for folder in unmarked:
        if parents_of_genuine.intersection(folder.parents):
            raise SasvkitError(
                f"{root / folder} lies beside a folder of genuine speech, but does not say what it holds; {_REMEDY}."
            )
