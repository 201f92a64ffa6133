"""`subset-data`: a data directory with some of another's utterances."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import digest
from sasvkit.kaldi.columns import encode, find, places_in_groups
from sasvkit.kaldi.contents import Contents, check_destination
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.id_lists import read_ids
from sasvkit.kaldi.subsetting import enrolment_audio, subset
from sasvkit.stages.durations import listed_or_measured

Rule = Literal["random", "first", "last", "shortest", "per-spk", "speakers"]


@dataclass(frozen=True)
class Selection:
    """The lists narrow the set down, and `rule` then picks `count` utterances. `exclude` takes all the others."""

    count: int | None = None
    rule: Rule = "random"
    utterance_list: Path | None = None
    speaker_list: Path | None = None
    seed: int = 0
    exclude: bool = False
    skip_unknown: bool = False
    keep_enrolments: bool = False


def _listed_rows(data: DataDir, speakers: pa.Array, selection: Selection) -> np.ndarray:
    is_listed = np.ones(len(data), bool)
    for path, column in ((selection.utterance_list, data.ids), (selection.speaker_list, speakers)):
        if path:
            is_listed &= find(column, read_ids(path, column, data.path, selection.skip_unknown)) >= 0
    return np.flatnonzero(is_listed)


def _few_of_each(speakers: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of up to `count` random utterances of each speaker."""
    order = np.lexsort((rng.permutation(len(speakers)), speakers))
    return order[places_in_groups(speakers[order]) < count]


def _whole_speakers(speakers: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The positions of all utterances of random speakers, who together have at least `count`."""
    sizes = np.bincount(speakers)
    order = rng.permutation(len(sizes))
    needed = sizes[order].cumsum().searchsorted(count) + 1
    return np.flatnonzero(np.isin(speakers, order[:needed]))


def _picked_rows(data: DataDir, rows: np.ndarray, speakers: pa.Array, count: int, selection: Selection) -> np.ndarray:
    rng = np.random.default_rng(selection.seed)
    speaker_numbers = encode(speakers.take(rows))[0]
    if selection.rule == "per-spk":
        return rows[_few_of_each(speaker_numbers, count, rng)]
    if count > len(rows):
        raise SasvkitError(f"{data.path} has {len(rows)} utterances to choose from, not {count}; ask for fewer.")
    match selection.rule:
        case "first":
            return rows[:count]
        case "last":
            return rows[-count:]
        case "shortest":
            return rows[np.argsort(listed_or_measured(data, rows), kind="stable")[:count]]
        case "speakers":
            return rows[_whole_speakers(speaker_numbers, count, rng)]
    return rng.choice(rows, count, replace=False)


def _chosen_utterances(data: DataDir, selection: Selection) -> pa.Array:
    speakers = data.column("utt2spk")
    rows = _listed_rows(data, speakers, selection)
    if selection.count is not None and len(rows):
        rows = _picked_rows(data, rows, speakers, selection.count, selection)
    if selection.exclude:
        rows = np.delete(np.arange(len(data)), rows)
    if not len(rows):
        raise SasvkitError(f"no utterance of {data.path} would be left; choose others.")
    return data.ids.take(np.sort(rows))


def subset_data(source: Path, destination: Path, selection: Selection, overwrite: bool = False) -> Contents:
    check_destination(destination, [source])
    data = DataDir.read(source)
    whole = Contents.read(data)
    utterances = _chosen_utterances(data, selection)
    if selection.keep_enrolments:
        utterances = pa.concat_arrays([utterances, enrolment_audio(whole, utterances)])
    part = subset(whole, utterances)
    choice = digest(part.utterances.to_pylist())[:8]  # another choice must not replace this one unasked
    part.write(destination, f"{len(part.utterances)} utterances of {source.resolve()} (choice {choice})", overwrite)
    return part
