"""The one way from audio to embeddings and CM scores. `extract`, `score`, `enroll` and `verify` all take it."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from sasvkit.audio import speech
from sasvkit.base.errors import SasvkitError, explaining_missing_packages
from sasvkit.branches.export_folder import SPEECH_MODEL, ExportFolder
from sasvkit.branches.interface import AudioBranch, Embedder
from sasvkit.branches.options import ModelOptions
from sasvkit.scoring.pooling import WindowOutputs


def embed(embedder: Embedder, signals: Iterable[np.ndarray], names: Sequence[str]) -> dict[str, WindowOutputs]:
    """Each named branch's checked outputs."""
    outputs = embedder(signals, names)
    for name, windows in outputs.items():
        finite = np.isfinite(windows.embeddings.sum(axis=1) + windows.scores)
        if not finite.all():
            raise SasvkitError(
                f"the branch {name} gives NaN for {np.count_nonzero(~finite)} windows; train or import it again."
            )
    return outputs


class LoadedBranches:
    """Loads each branch's model when it is first needed, and only once."""

    def __init__(self, usual: Sequence[AudioBranch], options: ModelOptions) -> None:
        """A branch in `usual` is loaded along with any other that it can share a model with."""
        self.usual = usual
        self.options = options
        self._embedders: dict[str, Embedder] = {}
        self._lock = threading.Lock()
        for branch in usual:
            speech.offer_model(ExportFolder.of(branch).path / SPEECH_MODEL)

    def _load(self, branches: Sequence[AudioBranch]) -> None:
        by_kind: dict[type[AudioBranch], list[AudioBranch]] = defaultdict(list)
        for branch in branches:
            if branch.name not in self._embedders:
                by_kind[type(branch)].append(branch)
        for kind, wanted in by_kind.items():
            taken = {*self._embedders, *(branch.name for branch in wanted)}
            others = [branch for branch in self.usual if type(branch) is kind and branch.name not in taken]
            for embedder in kind.load(wanted, others, self.options):
                self._embedders |= dict.fromkeys(embedder.names, embedder)

    def embedders(self, branches: Sequence[AudioBranch]) -> dict[Embedder, list[str]]:
        """Each embedder that the branches need, with the names of those that it serves."""
        with self._lock, explaining_missing_packages():
            self._load(branches)
        served = defaultdict(list)
        for branch in branches:
            served[self._embedders[branch.name]].append(branch.name)
        return served

    def embed(self, branches: Sequence[AudioBranch], signals: Sequence[np.ndarray]) -> dict[str, WindowOutputs]:
        outputs: dict[str, WindowOutputs] = {}
        for embedder, names in self.embedders(branches).items():
            outputs |= embed(embedder, signals, names)
        return outputs
