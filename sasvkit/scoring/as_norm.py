"""Adaptive symmetric score normalisation against a cohort of speakers."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import CohortRecord
from sasvkit.base.storage import digest
from sasvkit.kaldi.columns import encode
from sasvkit.scoring.pairing import Pairing, blocks, mean_embeddings


@dataclass
class Cohort:
    """`vectors` (S, E) are speakers' mean embeddings, of which the `top` nearest count."""

    vectors: np.ndarray
    top: int

    @classmethod
    def of(cls, vectors: np.ndarray, speakers: pa.Array, top: int) -> Cohort:
        numbers, names = encode(speakers)
        if min(len(names), top) < 2:
            raise SasvkitError("AS-norm needs at least two cohort speakers; give a larger --cohort and --as-norm.")
        members = np.argsort(numbers, kind="stable")
        starts = numbers[members].searchsorted(np.arange(len(names) + 1))
        return cls(mean_embeddings(vectors, members, starts), min(top, len(names)))

    @staticmethod
    def path(folder: Path, name: str) -> Path:
        return folder / f"cohort-{name}.safetensors"

    @property
    def name(self) -> str:
        return digest(self.vectors, self.top)

    def store(self, folder: Path) -> None:
        CohortRecord(top=self.top).write_with_arrays(self.path(folder, self.name), {"vectors": self.vectors})

    @classmethod
    def read(cls, folder: Path, name: str) -> Cohort:
        record, arrays = CohortRecord.read_with_arrays(cls.path(folder, name))
        return cls(arrays["vectors"], record.top)

    def _statistics(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean (N,) and deviation (N,) of each vector's highest cosines with the cohort."""
        means, deviations = np.empty(len(vectors)), np.empty(len(vectors))
        for block in blocks(len(vectors)):
            cosines = vectors[block] @ self.vectors.T
            nearest = np.partition(cosines, -self.top, axis=1)[:, -self.top :]
            means[block] = nearest.mean(axis=1, dtype=np.float64)
            deviations[block] = nearest.std(axis=1, dtype=np.float64)
        return means, deviations.clip(min=1e-6)

    def scores(self, pairing: Pairing, vectors: np.ndarray) -> np.ndarray:
        """The trials' cosines (T,), standardised once by the enrolment and once by the test, and averaged."""
        cosines = pairing.cosines(vectors)
        model_means, model_deviations = self._statistics(pairing.model_embeddings(vectors))
        test_means, test_deviations = self._statistics(vectors)
        by_model = (cosines - model_means[pairing.models]) / model_deviations[pairing.models]
        by_test = (cosines - test_means[pairing.tests]) / test_deviations[pairing.tests]
        return (by_model + by_test) / 2
