"""What every corpus module is given and returns, and how its sets become data directories."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.records import SplitRecord
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.writing import Lists, grouped, utterance_lists, write_lists

SPLIT_FILE = ".split.json"
LIST_OF_COLUMN = {
    "path": "wav.scp",
    "speaker": "utt2spk",
    "label": "utt2label",
    "attack": "utt2attack",
    "codec": "utt2codec",
}
_AUDIO_FILES_CHECKED = 200


@dataclass(frozen=True)
class Request:
    """The arguments of `prepare-data`. An option that was not given is None."""

    root: Path
    output: Path
    overwrite: bool = False
    dev_share: float | None = None
    eval_share: float | None = None
    seed: int | None = None
    trials: Path | None = None
    name: str | None = None
    audio: Path | None = None
    label: str | None = None
    subset: str | None = None
    trim_silence: bool = False


@dataclass
class CorpusSet:
    """One set of a corpus, such as dev. `source` is the file or folder that a message about it names."""

    name: str
    source: Path
    utterances: pd.DataFrame  # id, path, speaker, and perhaps label, attack and codec
    trials: pd.DataFrame | None = None  # enrol, test, and perhaps label
    enrolments: pd.DataFrame | None = None  # speaker, id
    cm_trials: pd.DataFrame | None = None  # id, label: the utterances that a countermeasure is measured on
    split: SplitRecord | None = None  # on the training set, if sasvkit divided the speakers
    segments: pd.DataFrame | None = None  # id, start, end: the part of each recording that is used, in seconds
    origin: str | None = None  # of a set that the user names, so that another set does not replace it


class Corpus(Protocol):
    """What a corpus's module defines. One that is given a file instead of a folder also sets ROOT_IS_FILE."""

    EXPECTED: str  # what the corpus's folder holds, for the message when it does not
    OPTIONS: Sequence[str]  # the optional fields of Request that it uses

    def read(self, request: Request) -> Iterable[CorpusSet]:
        """The sets that are found under `request.root`. There are none if the folder holds something else."""


@dataclass(frozen=True)
class PreparedSet:
    folder: Path
    utterances: int
    speakers: int
    trials: int  # of a set for a countermeasure alone, its `cm_trials`


def is_among(wanted: pd.Series, among: pd.Series) -> np.ndarray:
    """The same as `wanted.isin(among)`, which would make a Python object of every id."""
    return find(_column(wanted), _column(among)) >= 0


def write_sets(sets: Sequence[CorpusSet], output: Path, overwrite: bool = False) -> list[PreparedSet]:
    """Check all sets, and only then write each as a data directory under `output`."""
    checked = [_lists(corpus_set) for corpus_set in sets]
    prepared = []
    for corpus_set, lists in zip(sets, checked):
        if corpus_set.split:  # before the lists, so that an interrupted run is continued with the same split
            corpus_set.split.write(output / SPLIT_FILE)
        folder = output / corpus_set.name
        write_lists(folder, lists, overwrite, corpus_set.origin)
        trial_list = lists.get("trials") or lists.get("cm_trials")
        trials = len(trial_list[0]) if trial_list else 0
        prepared.append(PreparedSet(folder, len(corpus_set.utterances), len(lists["spk2utt"][0]), trials))
    return prepared


def _column(series: pd.Series) -> pa.Array:
    table = pa.table({"cells": series.astype("str")})
    return table["cells"].combine_chunks().cast(pa.string())


def _lists(corpus_set: CorpusSet) -> Lists:
    """The columns of each file of the set's data directory."""
    utterances, trials, enrolments = corpus_set.utterances, corpus_set.trials, corpus_set.enrolments
    columns = {name: _column(utterances[column]) for column, name in LIST_OF_COLUMN.items() if column in utterances}
    lists = utterance_lists(corpus_set.source, _column(utterances.id), columns)
    _warn_of_missing_audio(corpus_set)
    if trials is not None:
        _check_trials(corpus_set, trials)
        lists["trials"] = [_column(trials[name]) for name in ("enrol", "test", "label") if name in trials]
    if enrolments is not None:
        lists["enroll"] = grouped(_column(enrolments.speaker), _column(enrolments.id))
    if corpus_set.cm_trials is not None:
        lists["cm_trials"] = [_column(corpus_set.cm_trials.id), _column(corpus_set.cm_trials.label)]
    if corpus_set.segments is not None:
        segments = corpus_set.segments
        ids = _column(segments.id)  # each utterance is a recording of its own
        lists["segments"] = [ids, ids, pa.array(segments.start), pa.array(segments.end)]
    return lists


def _warn_of_missing_audio(corpus_set: CorpusSet) -> None:
    """Look for a sample of the files, since looking for millions takes long. `validate-data` looks for all."""
    paths = corpus_set.utterances.path
    step = max(len(paths) // _AUDIO_FILES_CHECKED, 1)
    sample = paths.iloc[::step]
    missing = [path for path in sample if not os.path.isfile(path)]
    if missing:
        log(
            f"Warning: {len(missing)} of {len(sample)} sampled {corpus_set.name} files do not exist, "
            f"such as {missing[0]}."
        )


def _check_trials(corpus_set: CorpusSet, trials: pd.DataFrame) -> None:
    ids = corpus_set.utterances.id
    enrolled = ids if corpus_set.enrolments is None else corpus_set.enrolments.speaker
    faults = {
        "test an utterance that the set lacks": trials[~is_among(trials.test, ids)],
        "have no enrolment": trials[~is_among(trials.enrol, enrolled)],
    }
    for fault, faulty in faults.items():
        if len(faulty):
            names = first_few(f"{trial.enrol} {trial.test}" for trial in faulty.itertuples())
            raise SasvkitError(
                f"{corpus_set.source}: {len(faulty)} {corpus_set.name} trials {fault} ({names}); check the protocols."
            )
