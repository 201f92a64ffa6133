"""`validate-data`: every fault of a data directory's lists, each with its remedy."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF
from sasvkit.kaldi.ark import read_entries, read_scp
from sasvkit.kaldi.columns import describe_rows, find, match_rows, strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.tables import read_keyed
from sasvkit.kaldi.trials import read_enrolments, read_trials


def _refuse(path: object, bad: np.ndarray, columns: list[pa.Array], fault: str, remedy: str) -> None:
    if len(rows := np.flatnonzero(bad)):
        raise SasvkitError(f"{path}: {len(rows)} {fault} ({describe_rows(columns, rows)}); {remedy}.")


def _check_list(data: DataDir, name: str) -> None:
    if not data.has(name):
        raise SasvkitError(f"{data.path / name} does not exist; write one `utterance speaker` line for each utterance.")
    data.column(name)
    ids = read_keyed(data.path / name)["key"]
    _refuse(data.path / name, find(ids, data.ids) < 0, [ids], "ids have no audio", "remove them or add them to wav.scp")


def _check_spk2utt(data: DataDir) -> None:
    path = data.path / "spk2utt"
    groups = read_enrolments(path)
    listed = [strings([name for name, own in groups.items() for _ in own])]
    listed.append(strings([utterance for own in groups.values() for utterance in own]))
    known = [data.column("utt2spk"), data.ids]
    remedy = "mend it, or delete it: only Kaldi's tools read it"
    _refuse(path, match_rows(listed, known) < 0, listed, "entries disagree with utt2spk", remedy)
    _refuse(path, match_rows(known, listed) < 0, known, "entries of utt2spk are missing", remedy)


def _check_enrolments(data: DataDir) -> None:
    path, ids = data.path / "enroll", strings([name for names in data.enrolments.values() for name in names])
    rows = find(ids, data.ids)
    _refuse(path, rows < 0, [ids], "utterances have no audio", "add them to wav.scp")
    _refuse(path, data.spoofed[rows], [ids], "utterances are spoofed", "enrol with bona fide speech only")


def _check_trials(data: DataDir) -> None:
    trials = read_trials(data.path / "trials")
    tests, models = find(trials.test, data.ids), pa.concat_arrays([data.ids, strings(list(data.enrolments))])
    _refuse(trials.path, tests < 0, trials.keys, "trials have no test audio", "add it to wav.scp")
    _refuse(trials.path, find(trials.keys[0], models) < 0, trials.keys, "trials have no enrolment", "add it to enroll")
    if trials.labels is not None and data.has("utt2label"):
        disagree = (trials.labels == SPOOF) != data.spoofed[tests]
        _refuse(trials.path, disagree, trials.keys, "labels disagree with utt2label", "correct one of the two")


def _check_features(data: DataDir, entries: bool) -> None:
    table = read_scp(data.path / "feats.scp")
    for _ in read_entries(zip(table["key"].to_pylist(), table["value"].to_pylist()) if entries else []):
        pass


def list_faults(data: DataDir, read_features: bool) -> Iterator[str]:
    names = sorted({"utt2spk", *(path.name for path in data.path.glob("utt2*") if not path.suffix)})
    checks: list[Callable[[], object]] = [partial(_check_list, data, name) for name in names]
    checks += [lambda: data.spoofed, lambda: data.require_audio(np.arange(len(data)))]
    optional: dict[str, Callable[[DataDir], None]] = {
        "spk2utt": _check_spk2utt,
        "enroll": _check_enrolments,
        "trials": _check_trials,
    }
    optional["feats.scp"] = partial(_check_features, entries=read_features)
    checks += [partial(check, data) for name, check in optional.items() if data.has(name)]
    for check in checks:
        try:
            check()
        except SasvkitError as error:
            yield str(error)
