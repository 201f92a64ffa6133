"""Training batches. Each depends only on the seed and its place in the run, so a resumed run sees the same ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sasvkit.audio.signals import Signals
from sasvkit.audio.windows import Windowing
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.parallel import Shard
from sasvkit.models.front_end import WindowBatch, batch_windows
from sasvkit.training.training_set import TrainingSet

MAX_SUBSTITUTES = 100


@dataclass
class Example:
    name: str
    values: np.ndarray
    speaker: int
    rejected: bool  # a spoof; for a trial, anything but a target
    narrowband: bool = False


class Examples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, index: int, rng: np.random.Generator) -> Example: ...

    def collate(self, values: Sequence[np.ndarray]) -> Any: ...


class UnusableExampleError(Exception):
    """Its arguments are the utterance's id and the reason."""


class AudioExamples:
    def __init__(self, train: TrainingSet, windowing: Windowing) -> None:
        self.train, self.windowing = train, windowing
        rows = [train.rows, *(copies.rows for copies in train.copies)]
        self.signals = [Signals(data, own, windowing.waveform) for data, own in zip(train.folders, rows)]

    def __len__(self) -> int:
        return len(self.train.rows)

    def draw(self, index: int, rng: np.random.Generator) -> Example:
        row = self.train.rows[index]
        folder, version = self.train.draw_version(row, rng)
        signals = self.signals[folder]
        name = signals.data.ids[version].as_py()
        try:
            window = self.windowing.random(signals(version), rng)
        except AudioError as error:
            raise UnusableExampleError(name, str(error)) from None
        return Example(name, window, self.train.speakers[row], self.train.spoofed[row], bool(signals.take_narrowband()))

    def collate(self, values: Sequence[np.ndarray]) -> WindowBatch:
        return batch_windows(self.windowing, values)


@dataclass
class Batch:
    """Faults travel as data: an exception from a worker would arrive wrapped in its traceback."""

    inputs: Any = None
    speakers: Tensor = field(default_factory=Tensor)
    rejected: Tensor = field(default_factory=Tensor)
    names: list[str] = field(default_factory=list)
    narrowband: list[str] = field(default_factory=list)
    unusable: dict[str, str] = field(default_factory=dict)
    failure: str = ""

    def pin_memory(self) -> "Batch":
        self.inputs = None if self.inputs is None else self.inputs.pin_memory()
        return self


class Epoch(Dataset):
    """One rank's batches, each looked up by the number of examples that all ranks have used before it."""

    def __init__(self, examples: Examples, size: int | None, batch_size: int, shard: Shard, seed: list[int]) -> None:
        self.examples, self.batch_size, self.shard, self.seed = examples, batch_size, shard, seed
        self.order = np.random.default_rng(seed).permutation(len(examples))
        self.size = size or len(examples)
        self.stride = batch_size * shard.count

    def rng(self, position: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, 1 + position, self.shard.index])

    def _draw(self, index: int, rng: np.random.Generator, unusable: dict[str, str]) -> Example:
        for _ in range(MAX_SUBSTITUTES):
            try:
                return self.examples.draw(index, rng)
            except UnusableExampleError as error:
                name, unusable[name] = error.args
                index = int(rng.integers(len(self.examples)))
        raise SasvkitError(f"{MAX_SUBSTITUTES} utterances in a row are unusable. The last: {unusable[name]}")

    def __getitem__(self, position: int) -> Batch:
        rng, batch = self.rng(position), Batch()
        # The last batch wraps around, so that all ranks take equal steps on full batches.
        indices = self.order.take(position + np.arange(self.stride)[self.shard.share], mode="wrap")
        try:
            drawn = [self._draw(index, rng, batch.unusable) for index in indices]
        except (SasvkitError, OSError) as error:
            return Batch(unusable=batch.unusable, failure=str(error))
        batch.inputs = self.examples.collate([example.values for example in drawn])
        batch.speakers = torch.tensor([int(example.speaker) for example in drawn])
        batch.rejected = torch.tensor([bool(example.rejected) for example in drawn])
        batch.names = [example.name for example in drawn]
        batch.narrowband = [example.name for example in drawn if example.narrowband]
        return batch

    def batches(self, start: int, workers: int, pinned: bool) -> Iterator[tuple[int, Batch]]:
        positions = range(start, self.size, self.stride)
        return zip(positions, DataLoader(self, None, sampler=positions, num_workers=workers, pin_memory=pinned))
