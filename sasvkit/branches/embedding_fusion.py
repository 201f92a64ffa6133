"""Branches that score a trial from other branches' embeddings."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from sasvkit.branches.export_folder import ExportFolder
from sasvkit.branches.graphs import Graph
from sasvkit.branches.interface import TrialInputs
from sasvkit.branches.trained import TrainedFiles
from sasvkit.scoring.trial_inputs import trial_scores


class EmbeddingFusionBranch(TrainedFiles):
    @classmethod
    def is_in(cls, folder: Path) -> bool:
        return super().is_in(folder) and bool(cls(folder).inputs)

    @property
    def inputs(self) -> dict[str, str]:
        return dict(self.record.inputs)

    def _model(self) -> Callable[[np.ndarray], np.ndarray]:
        """Its graph is exact, so that serves in every precision."""
        folder = ExportFolder.of(self)
        record = folder.manifest(self)
        if record and record.graphs:
            graph = Graph(folder.path / record.graphs[0])
            return lambda trials: graph(trials)[1]
        from sasvkit.branches.networks import load_network
        from sasvkit.models.inference import score_vectors

        return partial(score_vectors, load_network(self))

    def score(self, trials: TrialInputs) -> np.ndarray:
        asv, cm = (trials.embeddings(name) for name in self.inputs)
        return trial_scores(self._model(), trials.pairing, asv.vectors[asv.rows], cm.vectors[cm.rows])
