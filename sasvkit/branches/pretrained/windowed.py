"""Runs any pretrained model over the windows of recordings."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from sasvkit.audio.windows import Cuts, Windowing
from sasvkit.base.parallel import prefetch
from sasvkit.branches.graphs import Graph
from sasvkit.branches.interface import Embedder
from sasvkit.scoring.pooling import WindowOutputs, unit

Outputs = tuple[np.ndarray, np.ndarray]  # embeddings (B, E) and CM scores (B,), which are zero for a speaker model
GPU_BATCH = 16


class WindowModel(ABC):
    """A loaded model. A window shorter than `shortest` samples is repeated up to that length before it gets it."""

    shortest: int
    batch_size: int = 1
    threads: int = 1  # how many calls may run at once

    @abstractmethod
    def __call__(self, windows: np.ndarray) -> Outputs:
        """From windows (B, S) of 16 kHz samples."""

    def alone(self, windows: np.ndarray) -> Outputs:
        """The same, for a call beside which no other runs, so that it may use all cores."""
        return self(windows)


class ExportedModel(WindowModel):
    """A torch model as `export` has traced it."""

    def __init__(self, graph: Graph, shortest: int) -> None:
        self.graph = graph
        self.shortest = shortest

    def __call__(self, windows: np.ndarray) -> Outputs:
        embeddings, scores = self.graph(windows)
        return embeddings, scores


def _batches(windows: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Only windows of one length share a batch, since padding would change what a model gives."""
    batch: list[np.ndarray] = []
    for window in windows:
        if batch and len(window) != len(batch[0]):
            yield np.stack(batch)
            batch = []
        batch.append(window)
        if len(batch) == size:
            yield np.stack(batch)
            batch = []
    if batch:
        yield np.stack(batch)


class WindowEmbedder(Embedder):
    def __init__(self, name: str, model: WindowModel, windowing: Windowing) -> None:
        self.names = [name]
        self.model = model
        self.windowing = windowing
        self.max_pause = windowing.max_pause

    def _run(self, batches: Iterator[np.ndarray]) -> list[Outputs]:
        first = list(islice(batches, self.model.threads))
        if len(first) < self.model.threads or self.model.threads == 1:
            return [self.model.alone(batch) for batch in chain(first, batches)]
        # Results come in order, so only a long queue keeps the other threads busy while one has a long window.
        return list(prefetch(self.model, chain(first, batches), self.model.threads, ahead=4 * self.model.threads))

    def __call__(self, signals: Iterable[np.ndarray], names: Sequence[str]) -> dict[str, WindowOutputs]:
        cuts = Cuts(self.windowing)
        windows = (np.resize(window, max(len(window), self.model.shortest)) for window in cuts.windows(signals))
        by_batch = self._run(_batches(windows, self.model.batch_size))
        embeddings, scores = (np.concatenate(parts, dtype=np.float32) for parts in zip(*by_batch))
        return {self.names[0]: WindowOutputs(*cuts.arrays(), unit(embeddings), scores)}
