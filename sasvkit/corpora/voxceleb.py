"""VoxCeleb 1 and 2, as WAV or M4A. An id is `<speaker>/<video>/<number>.wav`, as in the official trial lists."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sasvkit.audio.read import audio_files
from sasvkit.corpora.sets import CorpusSet, lacking, read_trial_frame
from sasvkit.corpora.splitting import split_speakers

EXPECTED = "wav/<speaker>/<video>/00001.wav or dev/aac/<speaker>/<video>/00001.m4a"


def _ids(files: pd.Series) -> pd.Series:
    return files.str.replace(r"^.*/([^/]+/[^/]+/[^/]+)$", r"\1", regex=True).str.replace(r"\.\w+$", ".wav", regex=True)


def read(root: Path, dev_share: float = 0.01, seed: int = 0, trials: Path | None = None) -> Iterator[CorpusSet]:
    """The speakers of `trials`, and those under test/, are the eval set and are never trained on."""
    files = pd.Series([file for file in audio_files(root) if file.count("/") >= 2], dtype="str")
    if files.empty:
        return
    frame = pd.DataFrame({"id": _ids(files), "path": f"{root}/" + files, "label": "bonafide"})
    frame["is_wav"] = files.str.endswith(".wav")
    frame["held_out"] = files.str.contains(r"(?:^|[/_])test(?:_\w+)?/.*/.*/")
    frame = frame.sort_values("is_wav", kind="stable").drop_duplicates("id", keep="last")  # a WAV copy decodes faster
    frame["speaker"] = frame.id.str.replace(r"/.*", "", regex=True)
    frame["session"] = frame.id.str.replace(r"/[^/]*$", "", regex=True)
    listed = None
    if trials:
        listed = read_trial_frame(trials)
        listed = listed.assign(enrol=_ids(listed.enrol), test=_ids(listed.test))
        tested = pd.concat([listed.enrol, listed.test]).str.replace(r"/.*", "", regex=True)
        frame["held_out"] |= ~lacking(frame.speaker, tested)
    if not frame.held_out.all():
        yield from split_speakers(frame[~frame.held_out], root, {"dev": dev_share}, seed)
    if trials or frame.held_out.any():
        yield CorpusSet("eval", trials or root, frame[frame.held_out], listed)
