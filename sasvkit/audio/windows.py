"""Cuts recordings into windows of the training length.

A signal is either samples (S,) or stored log-mel frames (F, 80). For a model that reads filterbanks, both are cut on
the grid of frames, so that they give the same features. A signal that is shorter than a window is its own one window.
Long pauses are left out of samples. Stored frames are used only for audio that has none.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from sasvkit.audio.frames import FRAME_SHIFT, frame_count, sample_count
from sasvkit.audio.pauses import Stretch, kept_spans, separate_stretches
from sasvkit.base.config import AudioConfig
from sasvkit.base.parallel import prefetch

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

    @classmethod
    def of(cls, audio: AudioConfig, waveform: bool) -> Windowing:
        """A trained branch's."""
        max_pause = None if audio.keep_pauses else LONG_PAUSE
        return cls(audio.window, waveform, first_only=audio.scoring == "first", max_pause=max_pause)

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

    def filled(self, windows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
        """Windows of samples, brought to the full length (B, S).

        A waveform is repeated. For filterbanks it is the frames that will be, so each row's count (B,) comes too.
        """
        if self.waveform:
            return np.stack([np.resize(window, self.samples) for window in windows]), None
        padded = np.zeros((len(windows), sample_count(self.frames)), np.float32)
        for row, window in zip(padded, windows):
            row[: len(window)] = window
        return padded, np.array([frame_count(len(window)) for window in windows], np.int64)


class Cuts:
    """Hands out the windows of several recordings, and notes where each came from."""

    def __init__(self, windowing: Windowing) -> None:
        self._windowing = windowing
        self._counts: list[int] = []
        self._bounds: list[tuple[int, int]] = []

    def windows(self, signals: Iterable[np.ndarray], threads: int = 0) -> Iterator[np.ndarray]:
        """With `threads`, speech is detected ahead of the model."""
        cover = self._windowing.cover
        for windows in prefetch(cover, signals, threads) if threads else map(cover, signals):
            self._counts.append(len(windows))
            for window in windows:
                self._bounds.append((window.start, window.end))
                yield window.values

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Each recording's number of windows (N,), and each window's start and end (W, 2)."""
        return np.array(self._counts), np.array(self._bounds)
