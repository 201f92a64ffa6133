"""ASVspoof 2019, logical access."""

from collections.abc import Iterator
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.corpora.sets import (
    CorpusSet,
    first_existing,
    read_enrolment_frame,
    read_metadata,
    read_trial_frame,
    with_enrolment_audio,
)

EXPECTED = "LA/ASVspoof2019_LA_cm_protocols/ and LA/ASVspoof2019_LA_train/"
CM_LISTS = {"train": "train.trn", "dev": "dev.trl", "eval": "eval.trl"}


def _protocol(root: Path, kind: str, name: str) -> Path | None:
    stem = f"ASVspoof2019.LA.{kind}.{name}.txt"
    return first_existing([root / f"ASVspoof2019_LA_{kind}_protocols"], [stem, f"{stem}.gz"])


def read(root: Path) -> Iterator[CorpusSet]:
    root = root / "LA" if (root / "LA").is_dir() else root
    for name, cm_list in CM_LISTS.items():
        if (metadata := _protocol(root, "cm", cm_list)) is None:
            continue
        frame = read_metadata(metadata, "enrol test _ attack cm_label")
        frame["attack"] = frame.attack.where(frame.label == "spoof", "bonafide")
        trial_list = _protocol(root, "asv", f"{name}.gi.trl")
        enrol_lists = [path for sex in ("female", "male") if (path := _protocol(root, "asv", f"{name}.{sex}.trn"))]
        trials = enrolments = None
        if trial_list and enrol_lists:
            trials, enrolments = read_trial_frame(trial_list), read_enrolment_frame(enrol_lists)
            frame = with_enrolment_audio(frame, enrolments)
        elif name != "train":
            log(f"Warning: {name} gets no trials, since its ASV protocols (.gi.trl and .trn) are not all in {root}.")
        paths = f"{root / f'ASVspoof2019_LA_{name}' / 'flac'}/" + frame.id + ".flac"
        yield CorpusSet(name, metadata, frame.assign(path=paths), trials, enrolments)
