"""Cutting recordings into windows of the training length.

A signal is either samples (N,) or stored log-mel frames (N, 80). Both are cut on the frame grid and a short one is
repeated frame by frame, so that they give the same features.
"""

from dataclasses import dataclass

import numpy as np

from sasvkit.audio.frames import FRAME_SHIFT, frame_count, sample_count


@dataclass
class Window:
    """A stretch of a signal. `start` and `end` count samples, whatever the signal holds."""

    start: int
    end: int
    values: np.ndarray


def _is_constant(values: np.ndarray) -> bool:
    return bool((values == values[0]).all())


@dataclass(frozen=True)
class Windowing:
    samples: int
    waveform: bool = False  # whether the model reads samples and not filterbanks
    first_only: bool = False

    @property
    def frames(self) -> int:
        return frame_count(self.samples) // 2 * 2  # the backbone stacks frames in pairs

    def _extent(self, signal: np.ndarray) -> tuple[int, int]:
        """The lengths of the signal and of a window, in the unit that windows move by."""
        if self.waveform:
            return len(signal), self.samples
        return len(signal) if signal.ndim == 2 else frame_count(len(signal)), self.frames

    def _cut(self, signal: np.ndarray, start: int) -> np.ndarray:
        if self.waveform or signal.ndim == 2:
            return signal[start : start + self._extent(signal)[1]]
        return signal[start * FRAME_SHIFT :][: sample_count(self.frames)]

    def random(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        length, window = self._extent(signal)
        return self._cut(signal, int(rng.integers(max(length - window, 0) + 1)))

    def _starts(self, signal: np.ndarray) -> list[int]:
        """Where the windows start that cover the whole signal. The last one ends where the signal does."""
        length, window = self._extent(signal)
        last = max(length - window, 0)
        starts = [*range(0, last, window), last]
        if len(starts) > 1:  # digital silence has no score, so such windows are left out
            starts = [start for start in starts if not _is_constant(self._cut(signal, start))] or starts
        return starts[:1] if self.first_only else starts

    def cover(self, signal: np.ndarray) -> list[Window]:
        """The windows that scoring uses."""
        step = 1 if self.waveform else FRAME_SHIFT
        windows = []
        for start in self._starts(signal):
            values = self._cut(signal, start)
            length = sample_count(len(values)) if signal.ndim == 2 else len(values)
            windows.append(Window(start * step, start * step + length, values))
        return windows
