"""Training examples, and the source that draws them from audio."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from sasvkit.audio.signals import Signals
from sasvkit.audio.windows import Windowing
from sasvkit.base.errors import AudioError
from sasvkit.models.front_end import WindowBatch, batch_windows
from sasvkit.training.training_set import TrainingSet


@dataclass
class Example:
    name: str
    values: np.ndarray  # a window of audio, its cached layers, or a trial's embeddings
    speaker: int
    rejected: bool  # a spoof or, for a trial, anything but a target
    narrowband: bool = False


class UnusableExampleError(Exception):
    def __init__(self, name: str, reason: str) -> None:
        super().__init__(reason)
        self.name = name
        self.reason = reason


class Examples(Protocol):
    """What a phase trains on."""

    weights: np.ndarray  # how often an epoch draws each example

    def draw(self, index: int, rng: np.random.Generator) -> Example:
        """Example `index`, with all its random choices made by `rng`. It may raise UnusableExampleError."""

    def collate(self, values: Sequence[np.ndarray]) -> Any:
        """Join the values of several examples into a batch's inputs."""


class AudioExamples:
    """A random window of each utterance, or of one of its augmented copies."""

    def __init__(self, train: TrainingSet, windowing: Windowing) -> None:
        self.train = train
        self.windowing = windowing
        self.weights = train.weights[train.rows]
        self.signals = [
            Signals(folder.data, folder.rows, windowing.waveform, windowing.max_pause, folder.speed)
            for folder in train.folders
        ]

    def draw(self, index: int, rng: np.random.Generator) -> Example:
        row = self.train.rows[index]
        version = self.train.draw_version(row, rng)
        name = self.train.name_of(version)
        signals = self.signals[version.folder]
        try:
            signal = signals(version.row)
        except AudioError as error:
            prefix = self.train.folders[version.folder].source.prefix
            raise UnusableExampleError(name, f"{prefix}{error}") from None
        window = self.windowing.random(signal, rng)
        narrowband = bool(signals.take_narrowband())
        return Example(name, window, self.train.class_of(row, version), self.train.is_spoof(row, version), narrowband)

    def collate(self, values: Sequence[np.ndarray]) -> WindowBatch:
        return batch_windows(self.windowing, values)
