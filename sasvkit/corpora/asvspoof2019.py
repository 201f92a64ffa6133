"""ASVspoof 2019, logical access."""

from collections.abc import Iterator
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.corpora.protocols import (
    first_existing,
    read_enrolment_frame,
    read_metadata,
    read_trial_frame,
    with_enrolment_audio,
)
from sasvkit.corpora.sets import CorpusSet, Request

EXPECTED = "LA/ASVspoof2019_LA_cm_protocols/ and LA/ASVspoof2019_LA_train/"
OPTIONS = ()
CM_PROTOCOLS = {"train": "train.trn", "dev": "dev.trl", "eval": "eval.trl"}


def read(request: Request) -> Iterator[CorpusSet]:
    root = request.root / "LA" if (request.root / "LA").is_dir() else request.root
    for name, ending in CM_PROTOCOLS.items():
        cm_protocol = _find_protocol(root, "cm", ending)
        if cm_protocol is None:
            continue
        utterances = read_metadata(cm_protocol, "enrol test _ attack cm_label")
        utterances["attack"] = utterances.attack.where(utterances.label == "spoof", "bonafide")
        corpus_set = CorpusSet(name, cm_protocol, utterances)
        if name != "train":
            corpus_set.cm_trials = utterances[["id", "label"]]
            _add_asv_trials(corpus_set, root)
        audio = root / f"ASVspoof2019_LA_{name}" / "flac"
        corpus_set.utterances["path"] = f"{audio}/" + corpus_set.utterances.id + ".flac"
        yield corpus_set


def _find_protocol(root: Path, task: str, ending: str) -> Path | None:
    name = f"ASVspoof2019.LA.{task}.{ending}.txt"
    return first_existing([root / f"ASVspoof2019_LA_{task}_protocols"], [name, f"{name}.gz"])


def _add_asv_trials(corpus_set: CorpusSet, root: Path) -> None:
    name = corpus_set.name
    trial_list = _find_protocol(root, "asv", f"{name}.gi.trl")
    found = [_find_protocol(root, "asv", f"{name}.{sex}.trn") for sex in ("female", "male")]
    enrolment_lists = [path for path in found if path]
    if not trial_list or not enrolment_lists:
        log(f"Warning: {name} gets no trials, since its ASV protocols (.gi.trl and .trn) are not all in {root}.")
        return
    corpus_set.trials = read_trial_frame(trial_list)
    corpus_set.enrolments = read_enrolment_frame(enrolment_lists)
    corpus_set.utterances = with_enrolment_audio(corpus_set.utterances, corpus_set.enrolments)
