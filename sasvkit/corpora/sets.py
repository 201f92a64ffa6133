"""What every corpus module returns, and how that becomes data directories."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.labels import TRIAL_LABELS, UTTERANCE_LABELS
from sasvkit.kaldi.columns import find, strings
from sasvkit.kaldi.tables import read_table
from sasvkit.kaldi.trials import read_enrolments, read_trials
from sasvkit.kaldi.writing import Lists, grouped, utterance_lists, write_lists

LIST_OF_COLUMN = {
    "path": "wav.scp",
    "speaker": "utt2spk",
    "label": "utt2label",
    "attack": "utt2attack",
    "codec": "utt2codec",
}
AUDIO_SAMPLE = 200


@dataclass
class CorpusSet:
    """`utterances` has id, path, speaker and perhaps label, attack and codec. `trials` has enrol, test and perhaps
    label. `enrolments` has speaker and id."""

    name: str
    source: Path
    utterances: pd.DataFrame
    trials: pd.DataFrame | None = None
    enrolments: pd.DataFrame | None = None


def first_existing(folders: Iterable[Path], names: Sequence[str]) -> Path | None:
    return next((path for folder in folders for name in names if (path := folder / name).exists()), None)


def words(codes: np.ndarray, vocabulary: Sequence[str]) -> pd.Series:
    return strings(vocabulary).take(codes).to_pandas()


def _column(series: pd.Series) -> pa.Array:
    return pa.table({"cells": series.astype("str")})["cells"].combine_chunks().cast(pa.string())


def lacking(wanted: pd.Series, among: pd.Series) -> np.ndarray:
    """`~wanted.isin(among)`, which in pandas makes a Python object of every id."""
    return find(_column(wanted), _column(among)) < 0


def read_metadata(path: Path, *layouts: str) -> pd.DataFrame:
    """A protocol of utterances. In the layouts, `test` is the utterance and `enrol` its speaker."""
    table = read_table(path, *layouts)
    names = {"test": "id", "enrol": "speaker", "attack": "attack", "codec": "codec"}
    frame = pd.DataFrame({new: table[old].to_pandas() for old, new in names.items() if old in table})
    return frame.assign(label=words(table.codes("cm_label"), UTTERANCE_LABELS)) if "cm_label" in table else frame


def read_trial_frame(path: Path) -> pd.DataFrame:
    trials = read_trials(path, allow_repeats=True)
    if trials.enrol is None:
        raise SasvkitError(f"{path} needs lines of `enrol test [label]`.")
    columns = {"enrol": trials.enrol, "test": trials.test, **trials.conditions}
    frame = pd.DataFrame({name: column.to_pandas() for name, column in columns.items()})
    return frame if trials.labels is None else frame.assign(label=words(trials.labels, TRIAL_LABELS))


def read_enrolment_frame(paths: Iterable[Path]) -> pd.DataFrame:
    pairs = [(speaker, name) for path in paths for speaker, names in read_enrolments(path).items() for name in names]
    return pd.DataFrame(pairs, columns=["speaker", "id"], dtype="str")


def with_enrolment_audio(utterances: pd.DataFrame, enrolments: pd.DataFrame) -> pd.DataFrame:
    """The ASVspoof protocols list enrolment audio nowhere else. It is bona fide and uncoded."""
    extra = enrolments[lacking(enrolments.id, utterances.id)].drop_duplicates("id")
    extra = extra.assign(label="bonafide", attack="bonafide", codec="-")
    return pd.concat([utterances, extra[utterances.columns]], ignore_index=True)


def _trial_lists(part: CorpusSet, trials: pd.DataFrame) -> Lists:
    columns = [name for name in ("enrol", "test", "label") if name in trials]
    distinct = trials.drop_duplicates(columns)
    if len(distinct) < len(trials):
        log(f"{part.name}: {len(trials) - len(distinct)} repeated trials are kept once.")
    enrolled = part.utterances.id if part.enrolments is None else part.enrolments.speaker
    faults = {
        "have two labels": distinct.duplicated(["enrol", "test"]),
        "test an utterance that the set lacks": lacking(distinct.test, part.utterances.id),
        "have no enrolment": lacking(distinct.enrol, enrolled),
    }
    for fault, rows in faults.items():
        if rows.any():
            names = first_few(f"{row.enrol} {row.test}" for row in distinct[rows].itertuples())
            raise SasvkitError(
                f"{part.source}: {rows.sum()} {part.name} trials {fault} ({names}); check the protocols."
            )
    lists: Lists = {"trials": [_column(distinct[name]) for name in columns]}
    if part.enrolments is not None:
        lists["enroll"] = grouped(_column(part.enrolments.speaker), _column(part.enrolments.id))
    return lists


def _lists(part: CorpusSet) -> Lists:
    frame = part.utterances
    columns = {name: _column(frame[column]) for column, name in LIST_OF_COLUMN.items() if column in frame}
    lists = utterance_lists(part.source, _column(frame.id), columns)
    sample = frame.path.iloc[:: max(len(frame) // AUDIO_SAMPLE, 1)]
    if absent := [path for path in sample if not os.path.isfile(path)]:
        log(f"Warning: {len(absent)} of {len(sample)} sampled {part.name} files do not exist, such as {absent[0]}.")
    return lists if part.trials is None else lists | _trial_lists(part, part.trials)


def write_sets(parts: Iterable[CorpusSet], output: Path, overwrite: bool = False) -> list[list[object]]:
    """Check all sets, write them, and return each one's folder and counts of utterances, speakers and trials."""
    checked = {output / part.name: _lists(part) for part in parts}
    for folder, lists in checked.items():
        write_lists(folder, lists, overwrite)
    names = ("wav.scp", "spk2utt", "trials")
    return [
        [folder, *(len(lists[name][0]) if name in lists else 0 for name in names)] for folder, lists in checked.items()
    ]
