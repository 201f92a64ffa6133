"""Which utterances a trial list needs, and its cosine scores."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sasvkit.kaldi.columns import encode, strings
from sasvkit.kaldi.trials import Trials
from sasvkit.scoring.pooling import unit

BLOCK = 4096  # rows at a time, which keeps gathered embeddings in the cache


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def mean_embeddings(vectors: np.ndarray, members: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The unit-length mean of `vectors[members[starts[m] : starts[m + 1]]]` for each m."""
    means = np.empty((len(starts) - 1, vectors.shape[1]), np.float32)
    for block in blocks(len(means), 256):
        bounds = starts[block.start : block.stop + 1]
        rows = members[bounds[0] : bounds[-1]]
        gathered = vectors[rows]
        if len(gathered) == len(bounds) - 1:  # one utterance each
            means[block] = gathered
        else:
            means[block] = unit(np.add.reduceat(gathered, bounds[:-1] - bounds[0]))
    return means


@dataclass
class Pairing:
    """A trial list as numbers, which count the distinct `utterances`.

    Trial t tests the utterance `tests[t]` against the speaker model `models[t]`. Model m is the mean of the utterances
    `members[starts[m] : starts[m + 1]]`.
    """

    utterances: pa.Array
    tests: np.ndarray
    models: np.ndarray
    members: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, trials: Trials, enrolments: Mapping[str, list[str]]) -> Pairing:
        assert trials.enrol is not None
        models, names = encode(trials.enrol)
        starts = np.arange(len(names) + 1)
        if enrolments:
            groups = [enrolments.get(name) or [name] for name in names.to_pylist()]
            names = strings([member for group in groups for member in group])
            starts = np.cumsum([0, *map(len, groups)])
        rows, utterances = encode(pa.concat_arrays([trials.test, names]))
        return cls(utterances, rows[: len(trials)], models, rows[len(trials) :], starts)

    @classmethod
    def against_first(cls, count: int) -> Pairing:
        """Each of `count` unnamed utterances is tested against one more, which comes before them."""
        tests = np.arange(1, count + 1)
        return cls(pa.nulls(count + 1), tests, np.zeros_like(tests), members=np.array([0]), starts=np.array([0, 1]))

    def pointing_at(self, rows: np.ndarray) -> Pairing:
        """The same pairs, for a table of embeddings in which utterance u is row `rows[u]`."""
        return replace(self, tests=rows[self.tests], members=rows[self.members])

    def model_embeddings(self, vectors: np.ndarray) -> np.ndarray:
        return mean_embeddings(vectors, self.members, self.starts)

    def cosines(self, vectors: np.ndarray) -> np.ndarray:
        models = self.model_embeddings(vectors)
        scores = np.empty(len(self.tests), np.float32)
        for block in blocks(len(scores)):
            model_rows, test_rows = self.models[block], self.tests[block]
            scores[block] = np.vecdot(models[model_rows], vectors[test_rows])
        return scores.clip(-1, 1)
