"""`validate-data`: every fault of a data directory's lists, each with its remedy."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF
from sasvkit.kaldi.ark import read_entries, read_scp
from sasvkit.kaldi.columns import describe_rows, find, match_rows, strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.tables import read_keyed
from sasvkit.kaldi.trials import read_enrolments, read_trials


def _refuse(path: Path, is_bad: np.ndarray, columns: list[pa.Array], fault: str, remedy: str) -> None:
    rows = np.flatnonzero(is_bad)
    if len(rows):
        raise SasvkitError(f"{path}: {len(rows)} {fault} ({describe_rows(columns, rows)}); {remedy}.")


def _pairs(groups: dict[str, list[str]]) -> list[pa.Array]:
    """From each speaker's utterances to two columns, the speakers and the utterances."""
    speakers, utterances = [], []
    for speaker, members in groups.items():
        speakers += [speaker] * len(members)
        utterances += members
    return [strings(speakers), strings(utterances)]


def _check_utterance_list(data: DataDir, name: str) -> None:
    """A utt2* list must name each utterance, and no others."""
    path = data.path / name
    if not data.has(name):
        raise SasvkitError(f"{path} does not exist; write one `utterance speaker` line for each utterance.")
    data.column(name)
    ids = read_keyed(path)["key"]
    _refuse(path, find(ids, data.ids) < 0, [ids], "ids have no audio", "remove them or add them to wav.scp")


def _check_spk2utt(data: DataDir) -> None:
    path = data.path / "spk2utt"
    listed = _pairs(read_enrolments(path))
    known = [data.column("utt2spk"), data.ids]
    remedy = "mend it, or delete it: only Kaldi's tools read it"
    _refuse(path, match_rows(listed, known) < 0, listed, "entries disagree with utt2spk", remedy)
    _refuse(path, match_rows(known, listed) < 0, known, "entries of utt2spk are missing", remedy)


def _check_enrolments(data: DataDir) -> None:
    path = data.path / "enroll"
    _, ids = _pairs(data.enrolments)
    rows = find(ids, data.ids)
    _refuse(path, rows < 0, [ids], "utterances have no audio", "add them to wav.scp")
    _refuse(path, data.spoofed[rows], [ids], "utterances are spoofed", "enrol with bona fide speech only")


def _check_trials(data: DataDir) -> None:
    trials = read_trials(data.path / "trials")
    test_rows = find(trials.test, data.ids)
    _refuse(trials.path, test_rows < 0, trials.keys, "trials have no test audio", "add it to wav.scp")
    enrolment_ids = pa.concat_arrays([data.ids, strings(list(data.enrolments))])
    lacks_enrolment = find(trials.keys[0], enrolment_ids) < 0
    _refuse(trials.path, lacks_enrolment, trials.keys, "trials have no enrolment", "add it to enroll")
    if trials.labels is not None and data.has("utt2label"):
        disagrees = (trials.labels == SPOOF) != data.spoofed[test_rows]
        _refuse(trials.path, disagrees, trials.keys, "labels disagree with utt2label", "correct one of the two")


def _check_features(data: DataDir, read_features: bool) -> None:
    table = read_scp(data.path / "feats.scp")
    if read_features:
        for _ in read_entries(zip(table["key"].to_pylist(), table["value"].to_pylist())):
            pass


def _checks(data: DataDir, read_features: bool) -> Iterator[Callable[[], object]]:
    """The checks that apply to this directory. Each raises the first fault that it finds."""
    utterance_lists = {path.name for path in data.path.glob("utt2*") if not path.suffix}
    for name in sorted(utterance_lists | {"utt2spk"}):
        yield partial(_check_utterance_list, data, name)
    yield lambda: data.spoofed
    yield partial(data.require_audio, np.arange(len(data)))
    if data.has("spk2utt"):
        yield partial(_check_spk2utt, data)
    if data.has("enroll"):
        yield partial(_check_enrolments, data)
    if data.has("trials"):
        yield partial(_check_trials, data)
    if data.has("feats.scp"):
        yield partial(_check_features, data, read_features)


def list_faults(data: DataDir, read_features: bool) -> list[str]:
    """One message for each fault, even where several checks run into it."""
    faults = []
    for check in _checks(data, read_features):
        try:
            check()
        except SasvkitError as error:
            if str(error) not in faults:
                faults.append(str(error))
    return faults
