"""A user's own recordings: `<speaker>/[<session>/]<file>`, with spoofs of a speaker under `<speaker>/spoof/`."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from sasvkit.audio.read import audio_files
from sasvkit.base.errors import SasvkitError
from sasvkit.corpora.sets import CorpusSet
from sasvkit.corpora.splitting import split_speakers

EXPECTED = "one folder of recordings for each speaker"
SPOOF_FOLDERS = ("spoof", "spoofs", "spoofed", "fake")


def _as_id(text: str) -> str:
    """Kaldi's ids hold no separators, so those are written as in a URL."""
    return re.sub(r'[\s,;"%]', lambda found: quote(found[0]), text)


def _describe(root: Path, file: str) -> dict[str, str]:
    speaker, *folders, _ = file.split("/")
    if speaker.lower() in SPOOF_FOLDERS:
        raise SasvkitError(f"{root / speaker} would count as a speaker; move spoofs to <speaker>/spoof/[<attack>/].")
    marker = next((number for number, name in enumerate(folders) if name.lower() in SPOOF_FOLDERS), None)
    return {
        "id": _as_id(file),
        "path": f"{root}/{file}",
        "speaker": _as_id(speaker),
        "session": "/".join(folders),
        "label": "bonafide" if marker is None else "spoof",
        "attack": "bonafide" if marker is None else _as_id([*folders[marker + 1 :], "spoof"][0]),
    }


def read(root: Path, dev_share: float = 0.1, eval_share: float = 0.1, seed: int = 0) -> Iterator[CorpusSet]:
    files = audio_files(root)
    if loose := [file for file in files if "/" not in file]:
        raise SasvkitError(f"{root / loose[0]} is in no speaker's folder; move it into one, or out of {root}.")
    if files:
        frame = pd.DataFrame([_describe(root, file) for file in files], dtype="str")
        yield from split_speakers(frame, root, {"dev": dev_share, "eval": eval_share}, seed)
