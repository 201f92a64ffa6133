"""Cuts recordings into windows of the training length.

A signal is either samples (S,) or stored log-mel frames (F, 80). For a model that reads filterbanks, both are cut on
the grid of frames, so that they give the same features. A signal that is shorter than a window is its own one window.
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


def holds_frames(signal: np.ndarray) -> bool:
    return signal.ndim == 2


def _is_digital_silence(values: np.ndarray) -> bool:
    return bool((values == values[0]).all())


@dataclass(frozen=True)
class Windowing:
    """A window's position counts samples for a model that reads the `waveform`, and frames for any other."""

    samples: int
    waveform: bool = False
    first_only: bool = False

    @property
    def frames(self) -> int:
        return frame_count(self.samples) // 2 * 2  # even, since the backbone stacks frames in pairs

    def _last_position(self, signal: np.ndarray) -> int:
        """The position of the window that ends with the signal."""
        if self.waveform:
            return max(len(signal) - self.samples, 0)
        frames = len(signal) if holds_frames(signal) else frame_count(len(signal))
        return max(frames - self.frames, 0)

    def _window_at(self, signal: np.ndarray, position: int) -> Window:
        start = position if self.waveform else position * FRAME_SHIFT
        if holds_frames(signal):
            frames = signal[position : position + self.frames]
            return Window(start, start + sample_count(len(frames)), frames)
        length = self.samples if self.waveform else sample_count(self.frames)
        samples = signal[start : start + length]
        return Window(start, start + len(samples), samples)

    def random(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The values of one window for training."""
        position = int(rng.integers(self._last_position(signal) + 1))
        return self._window_at(signal, position).values

    def cover(self, signal: np.ndarray) -> list[Window]:
        """The windows that scoring uses. They follow each other, and the last one ends where the signal does."""
        last = self._last_position(signal)
        hop = self.samples if self.waveform else self.frames
        windows = [self._window_at(signal, position) for position in [*range(0, last, hop), last]]
        if len(windows) > 1:  # digital silence would get a meaningless score
            windows = [window for window in windows if not _is_digital_silence(window.values)] or windows
        return windows[:1] if self.first_only else windows
