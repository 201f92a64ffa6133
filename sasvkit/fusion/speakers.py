"""Which trials share a speaker."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.labels import TARGET
from sasvkit.kaldi.columns import encode
from sasvkit.kaldi.tables import read_keyed
from sasvkit.kaldi.trials import Trials


def _groups(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `count` items, the lowest item that it is linked with, through any chain of the pairs (M,)."""
    group = np.arange(count)
    while (group[first] != group[second]).any():
        ends = group[first], group[second]
        np.minimum.at(group, np.maximum(*ends), np.minimum(*ends))
        while (group != group[group]).any():
            group = group[group]
    return group


def trial_speakers(trials: Trials, utt2spk_files: Sequence[Path] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Numbers (N,) for each trial's claimed speaker and for the voice that it tests.

    Two ids are one speaker if a target trial or an utt2spk file links them, so a list that enrols single utterances
    does not pass for one of many speakers.
    """
    assert trials.enrol is not None and trials.labels is not None
    tables = [read_keyed(path) for path in utt2spk_files]
    left = [trials.enrol, *(table["key"] for table in tables)]
    right = [trials.test, *(table["value"] for table in tables)]
    numbers, ids = encode(pa.concat_arrays(left + right))
    first, second = numbers.reshape(2, -1)
    is_link = np.ones(len(first), bool)
    is_link[: len(trials)] = trials.labels == TARGET
    speakers = _groups(len(ids), first[is_link], second[is_link])
    return speakers[first[: len(trials)]], speakers[second[: len(trials)]]
