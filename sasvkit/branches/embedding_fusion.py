"""Branches that score a trial from other branches' embeddings."""

from pathlib import Path

import numpy as np

from sasvkit.branches.interface import TrialInputs
from sasvkit.branches.trained import TrainedFiles


class EmbeddingFusionBranch(TrainedFiles):
    @classmethod
    def is_in(cls, folder: Path) -> bool:
        return super().is_in(folder) and bool(cls(folder).inputs)

    @property
    def inputs(self) -> dict[str, str]:
        return dict(self.record.inputs)

    def score(self, trials: TrialInputs) -> np.ndarray:
        from sasvkit.branches.networks import load_network
        from sasvkit.models.trial_scores import trial_scores

        asv, cm = (trials.embeddings(name) for name in self.inputs)
        return trial_scores(load_network(self), trials.pairing, asv.vectors[asv.rows], cm.vectors[cm.rows])
