"""Adaptive symmetric score normalisation against a cohort of speakers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import digest, read_arrays, write_arrays
from sasvkit.kaldi.columns import encode
from sasvkit.scoring.pairing import Pairing, blocks, mean_embeddings


@dataclass
class Cohort:
    """`vectors` (S, E) are speakers' mean embeddings, of which the `top` nearest count."""

    vectors: np.ndarray
    top: int

    @classmethod
    def of(cls, vectors: np.ndarray, speakers: pa.Array, top: int) -> "Cohort":
        numbers, names = encode(speakers)
        if min(len(names), top) < 2:
            raise SasvkitError("AS-norm needs at least two cohort speakers; give a larger --cohort and --as-norm.")
        members = np.argsort(numbers, kind="stable")
        starts = numbers[members].searchsorted(np.arange(len(names) + 1))
        return cls(mean_embeddings(vectors, members, starts), min(top, len(names)))

    @staticmethod
    def path(folder: Path, name: str) -> Path:
        return folder / f"cohort-{name}.safetensors"

    def store(self, folder: Path) -> str:
        """Keep it for `verify`, under a name that its content decides."""
        name = digest(self.vectors, self.top)
        write_arrays(self.path(folder, name), {"vectors": self.vectors}, {"top": self.top})
        return name

    @classmethod
    def read(cls, folder: Path, name: str) -> "Cohort":
        arrays, record = read_arrays(cls.path(folder, name))
        return cls(arrays["vectors"], record["top"])

    def statistics(self, vectors: np.ndarray) -> np.ndarray:
        """(2, N): the mean and deviation of each vector's highest cosines with the cohort."""
        result = np.empty((2, len(vectors)))
        for block in blocks(len(vectors)):
            nearest = np.partition(vectors[block] @ self.vectors.T, -self.top, axis=1)[:, -self.top :]
            result[:, block] = nearest.mean(1, np.float64), nearest.std(1, np.float64).clip(min=1e-6)
        return result

    def normalise(self, cosines: np.ndarray, model_statistics: np.ndarray, test_statistics: np.ndarray) -> np.ndarray:
        by_model, by_test = ((cosines - mean) / deviation for mean, deviation in (model_statistics, test_statistics))
        return (by_model + by_test) / 2

    def scores(self, pairing: Pairing, vectors: np.ndarray) -> np.ndarray:
        models = self.statistics(pairing.model_embeddings(vectors))[:, pairing.models]
        return self.normalise(pairing.cosines(vectors), models, self.statistics(vectors)[:, pairing.tests])
