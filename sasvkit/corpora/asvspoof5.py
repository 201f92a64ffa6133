"""ASVspoof5, in the final release's layout and the 2024 challenge's."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sasvkit.base.errors import SasvkitError
from sasvkit.corpora.sets import (
    CorpusSet,
    first_existing,
    lacking,
    read_enrolment_frame,
    read_metadata,
    read_trial_frame,
    with_enrolment_audio,
)

EXPECTED = "flac_T/ and ASVspoof5.train.tsv (in the root, ASVspoof5_protocols/ or protocols/)"
AUDIO_FOLDERS = {
    "train": ["flac_T"],
    "dev": ["flac_D"],
    "progress": ["flac_E_prog", "flac_E", "flac_E_eval"],
    "eval": ["flac_E_eval", "flac_E"],
}
METADATA_LAYOUTS = ("enrol test _ codec _ _ _ attack cm_label _", "enrol test _ codec attack cm_label")


def _tested_only(trials: pd.DataFrame, known: pd.Series) -> pd.DataFrame:
    """Test utterances with no metadata. A trial names only the claimed speaker, so each is its own speaker."""
    tests = trials[lacking(trials.test, known)].drop_duplicates("test")
    frame = pd.DataFrame({"id": tests.test, "speaker": tests.test})
    if "label" in tests:
        frame["label"] = tests.label.where(tests.label == "spoof", "bonafide")
        frame["attack"] = tests.attack if "attack" in tests else frame.label
    return frame


def _read_set(root: Path, name: str) -> CorpusSet | None:
    folders = [root, root / "ASVspoof5_protocols", root / "protocols"]

    def protocol(*endings: str) -> Path | None:
        return first_existing(folders, [f"ASVspoof5.{ending.format(name)}" for ending in endings])

    metadata = protocol("{}.tsv", "{}.track_1.tsv", "{}.metadata.txt")
    trial_list = protocol("{}.track_2.trial.tsv", "{}.trial.txt", "track_2.{}.trial.txt")
    source = metadata or trial_list
    if source is None:
        return None
    frame = read_metadata(metadata, *METADATA_LAYOUTS) if metadata else None
    trials = enrolments = None
    if trial_list:
        enrol_list = protocol("{}.track_2.enroll.tsv", "{}.enroll.txt", "track_2.{}.enroll.txt")
        if enrol_list is None:
            raise SasvkitError(f"{trial_list} has no enrolment list beside it; unpack all of the protocols.")
        trials, enrolments = read_trial_frame(trial_list), read_enrolment_frame([enrol_list])
        extra = _tested_only(trials, enrolments.id if frame is None else pd.concat([frame.id, enrolments.id]))
        if frame is None or len(extra):
            frame = extra if frame is None else pd.concat([frame, extra.assign(codec="unknown")], join="inner")
        frame = with_enrolment_audio(frame, enrolments)
    assert frame is not None
    audio = first_existing([root], AUDIO_FOLDERS[name]) or root / AUDIO_FOLDERS[name][0]
    return CorpusSet(name, source, frame.assign(path=f"{audio}/" + frame.id + ".flac"), trials, enrolments)


def read(root: Path) -> Iterator[CorpusSet]:
    return filter(None, (_read_set(root, name) for name in AUDIO_FOLDERS))
