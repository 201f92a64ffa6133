"""Cuts recordings into windows of the training length.

A signal is either samples (S,) or stored log-mel frames (F, 80). For a model that reads filterbanks, both are cut on
the grid of frames, so that they give the same features. A signal that is shorter than a window is its own one window.
Long pauses are left out of samples. Stored frames are used only for audio that has none.
"""

from dataclasses import dataclass

import numpy as np

from sasvkit.audio.frames import FRAME_SHIFT, frame_count, sample_count
from sasvkit.audio.pauses import Stretch, kept_spans, separate_stretches

LONG_PAUSE = 16_000  # samples


@dataclass
class Window:
    """A part of a signal. `start` and `end` count the recording's samples, whatever the signal holds."""

    start: int
    end: int
    values: np.ndarray


def holds_frames(signal: np.ndarray) -> bool:
    return signal.ndim == 2


def _is_digital_silence(values: np.ndarray) -> bool:
    return bool((values == values[0]).all())


@dataclass(frozen=True)
class Windowing:
    """A window's position counts samples for a model that reads the `waveform`, and frames for any other.

    Pauses of more than `max_pause` samples are left out; with None, everything is heard. The speech between them is
    cut into windows stretch by stretch, unless the model `joins_stretches` into one signal.
    """

    samples: int
    waveform: bool = False
    first_only: bool = False
    max_pause: int | None = None
    joins_stretches: bool = False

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

    def _stretches(self, signal: np.ndarray) -> list[Stretch] | None:
        """None if the signal is heard as it is."""
        if self.max_pause is None or holds_frames(signal):
            return None
        spans = kept_spans(signal, self.max_pause)
        if spans == [(0, len(signal))]:
            return None
        return [Stretch(spans)] if self.joins_stretches else separate_stretches(spans)

    def random(self, signal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The values of one window for training."""
        stretches = self._stretches(signal)
        if stretches:
            lengths = np.array([len(stretch) for stretch in stretches])
            signal = stretches[rng.choice(len(stretches), p=lengths / lengths.sum())].cut_from(signal)
        position = int(rng.integers(self._last_position(signal) + 1))
        return self._window_at(signal, position).values

    def _tile(self, signal: np.ndarray) -> list[Window]:
        """Windows that follow each other. The last one ends where the signal does."""
        last = self._last_position(signal)
        hop = self.samples if self.waveform else self.frames
        return [self._window_at(signal, position) for position in [*range(0, last, hop), last]]

    def cover(self, signal: np.ndarray) -> list[Window]:
        """The windows that scoring uses."""
        stretches = self._stretches(signal)
        windows = [] if stretches else self._tile(signal)
        for stretch in stretches or []:
            for window in self._tile(stretch.cut_from(signal)):
                start, last = stretch.in_recording(window.start), stretch.in_recording(window.end - 1)
                windows.append(Window(start, last + 1, window.values))
        if len(windows) > 1:  # digital silence would get a meaningless score
            windows = [window for window in windows if not _is_digital_silence(window.values)] or windows
        return windows[:1] if self.first_only else windows
