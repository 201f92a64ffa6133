"""Head warm-up: training and validating on entries of the layer cache, so that the backbone need not run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sasvkit.models.inference import OutputCollector
from sasvkit.models.network import BranchNetwork
from sasvkit.scoring.pooling import Embedded
from sasvkit.training.examples import Example, UnusableExampleError
from sasvkit.training.layer_cache import LayerCache, read_entry
from sasvkit.training.training_set import TrainingSet


def rows_that_fit(train: TrainingSet, entries: int, seed: int) -> np.ndarray:
    """Random training rows that, with their copies and at all speeds, need at most so many cache entries.

    The sets take turns in proportion to their draws, so that a large one cannot crowd out a small one.
    """
    rng = np.random.default_rng(seed)
    rows, needs, turns = [], [], []
    for part in train.parts:
        own_rows = rng.permutation(part.own_rows)
        entries_per_row = np.ones(len(own_rows), int)
        for copies in part.copies:
            entries_per_row += np.diff(copies.starts)[own_rows]
        rows.append(part.first_row + own_rows)
        needs.append(entries_per_row * len(train.speeds))
        turns.append(np.linspace(0, 1 / part.source.weight, len(own_rows), endpoint=False))
    order = np.argsort(np.concatenate(turns), kind="stable")
    fits = np.concatenate(needs)[order].cumsum() <= entries
    return np.sort(np.concatenate(rows)[order][fits])


def _cached_weights(train: TrainingSet, rows: np.ndarray) -> np.ndarray:
    """Weights for the cached `rows` that give each set the share of the draws that it has with all its rows."""
    weights = train.weights[rows] * len(rows) / len(train.rows)
    for part in train.parts:
        is_own = np.isin(rows, part.rows)
        if is_own.any():
            weights[is_own] *= len(part.rows) / is_own.sum()
    return weights


def _stack(entries: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(entries))


def cached_layers(entries: Tensor, device: torch.device) -> Iterator[Tensor]:
    """Entries (B, N, T, D) in fp16 → each layer's output (B, T, D) in fp32."""
    for layer in entries.to(device, non_blocking=True).unbind(dim=1):
        yield layer.float()


class CachedExamples:
    """A random stretch of each cached window, `crop` times as long."""

    def __init__(self, train: TrainingSet, rows: np.ndarray, paths: list[dict[int, Path]], crop: float) -> None:
        """`paths` has, for each of `train.folders`, the entries of its usable rows."""
        self.train = train
        originals = map(train.original, rows)
        is_usable = [original.row in paths[original.folder] for original in originals]
        self.rows = rows[np.array(is_usable, bool)]
        self.weights = _cached_weights(train, self.rows)
        self.paths = paths
        self.crop = crop

    def draw(self, index: int, rng: np.random.Generator) -> Example:
        row = self.rows[index]
        version = self.train.draw_version(row, rng)
        name = self.train.name_of(version)
        path = self.paths[version.folder].get(version.row)
        if path is None:
            raise UnusableExampleError(name, f"{name} is unusable.")
        layers = read_entry(path)
        frames = layers.shape[1]
        kept_frames = max(round(frames * self.crop), 2)
        start = rng.integers(frames - kept_frames + 1)
        stretch = layers[:, start : start + kept_frames]
        return Example(name, stretch, self.train.class_of(row, version), self.train.is_spoof(row, version))

    def collate(self, values: Sequence[np.ndarray]) -> Tensor:
        return _stack(values)


@torch.no_grad()
def cached_outputs(network: BranchNetwork, cache: LayerCache, paths: Sequence[Path]) -> Embedded:
    """The network's embedding and score for each of the cache's entries at `paths`."""
    collector = OutputCollector()
    for start in range(0, len(paths), cache.batch_size):
        entries = _stack([read_entry(path) for path in paths[start : start + cache.batch_size]])
        with cache.runtime.autocast():
            collector.add(*network(cached_layers(entries, cache.runtime.device)))
    return Embedded(*collector.arrays())
