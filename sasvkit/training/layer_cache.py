"""Head warm-up: the unprompted layer outputs of a seeded subset, computed once and shared by all branches."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sasvkit.audio.signals import Signals
from sasvkit.base.console import progress
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.parallel import Shard, prefetch, reading_threads
from sasvkit.base.storage import FORMAT_VERSION, digest, locked, replacing, require_space
from sasvkit.kaldi.datadir import DataDir
from sasvkit.models.backbone import Trunk
from sasvkit.models.front_end import batch_windows
from sasvkit.models.inference import NetworkRunner, window_outputs
from sasvkit.models.network import BranchNetwork
from sasvkit.scoring.pooling import Embedded
from sasvkit.training.batches import Example, UnusableExampleError
from sasvkit.training.training_set import TrainingSet


class LayerCache:
    """One window of each utterance, as an fp16 array (layers, T, D) in a file named after its audio's signature."""

    def __init__(self, root: Path, embedder: NetworkRunner) -> None:
        assert embedder.backbone is not None
        self.backbone, self.windowing, self.runtime = embedder.backbone, embedder.windowing, embedder.runtime
        self.batch_size, info = embedder.batch_size, embedder.backbone.info
        self.folder = root / digest(FORMAT_VERSION, info.fingerprints, self.windowing.samples, self.runtime.precision)
        self.entry_bytes = info.depth * self.windowing.frames // 2 * info.width * 2

    def _path(self, signature: int) -> Path:
        return self.folder / f"{signature:016x}.npy"

    def _compute(self, windows: list[np.ndarray]) -> np.ndarray:
        features = batch_windows(self.windowing, windows).features(self.runtime.device)
        with self.runtime.autocast():
            trunk = Trunk(self.backbone, features)
            layers = [trunk.output(index).half() for index in range(self.backbone.info.depth)]
        return torch.stack(layers, dim=1).cpu().numpy()

    def fill(self, data: DataDir, rows: np.ndarray, shard: Shard) -> tuple[dict[int, Path], dict[str, str]]:
        """Compute this shard's missing entries. Return every row's file, and why some could not be made."""
        paths = {row: self._path(signature) for row, signature in zip(rows.tolist(), data.signatures(rows).tolist())}
        unusable: dict[str, str] = {}
        with locked(self.folder, shard.name):
            todo = [row for row in rows[shard.share].tolist() if not paths[row].is_file()]
            needed = len(todo) * shard.count * self.entry_bytes
            require_space(self.folder, needed, "lower training.warmup.cache_gb or set runtime.cache_dir")
            signals = Signals(data, np.array(todo, int), self.windowing.waveform)

            def read(row: int) -> tuple[int, np.ndarray] | None:
                try:
                    rng = np.random.default_rng(list(data[row].id.encode()))
                    return row, self.windowing.random(signals(row), rng).copy()
                except AudioError as error:
                    unusable[data[row].id] = str(error)
                    return None

            windows = filter(None, prefetch(read, todo, reading_threads()))
            with progress(f"Caching layers of {data.path}", len(todo)) as advance:
                while batch := dict(islice(windows, self.batch_size)):
                    for row, layers in zip(batch, self._compute(list(batch.values()))):
                        with replacing(paths[row]) as temporary, temporary.open("wb") as file:
                            np.save(file, layers)
                    advance(len(batch))
        signals.report()
        return paths, unusable


def _load(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        raise SasvkitError(f"{path} in the warm-up cache is damaged; delete it and run the command again.") from None


def _stack(entries: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(entries))


def cached_layers(batch: Tensor, device: torch.device) -> Iterator[Tensor]:
    """(B, layers, T, D) in fp16 → each layer's (B, T, D) in fp32."""
    return (layer.float() for layer in batch.to(device, non_blocking=True).unbind(1))


def subset(train: TrainingSet, entries: int, seed: int) -> np.ndarray:
    """Random utterances whose versions, copies included, number at most `entries`."""
    rows = np.random.default_rng(seed).permutation(train.rows)
    versions = 1 + sum((np.diff(copies.starts)[rows] for copies in train.copies), np.zeros(len(rows), int))
    return np.sort(rows[versions.cumsum() <= entries])


class CachedExamples:
    def __init__(self, train: TrainingSet, rows: np.ndarray, paths: list[dict[int, Path]], crop: float) -> None:
        """`paths` has the usable entries of each of the training set's folders."""
        self.train, self.paths, self.crop = train, paths, crop
        self.rows = [row for row in rows.tolist() if row in paths[0]]

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, index: int, rng: np.random.Generator) -> Example:
        row = self.rows[index]
        folder, version = self.train.draw_version(row, rng)
        name = self.train.folders[folder].ids[version].as_py()
        if version not in self.paths[folder]:
            raise UnusableExampleError(name, f"{name} is unusable.")
        layers = _load(self.paths[folder][version])
        frames = max(round(layers.shape[1] * self.crop), 2)
        start = rng.integers(layers.shape[1] - frames + 1)
        return Example(name, layers[:, start : start + frames], self.train.speakers[row], self.train.spoofed[row])

    collate = staticmethod(_stack)


def cached_outputs(
    branch: BranchNetwork, cache: LayerCache, paths: dict[int, Path]
) -> Callable[[np.ndarray], Embedded]:
    @torch.no_grad()
    def outputs(rows: np.ndarray) -> Embedded:
        batches = []
        for start in range(0, len(rows), cache.batch_size):
            batch = _stack([_load(paths[row]) for row in rows[start : start + cache.batch_size]])
            with cache.runtime.autocast():
                result = branch(cached_layers(batch, cache.runtime.device))
            batches.append(window_outputs(*result))
        table = torch.cat(batches).cpu().numpy()
        return Embedded(table[:, :-1], table[:, -1])

    return outputs
