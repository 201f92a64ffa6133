"""Cutting recordings into windows of the training length, and batching them.

A signal is either samples (N,) or stored log-mel frames (N, 80). Both are cut on the frame grid and a short one is
repeated frame by frame, so that they give the same features.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sasvkit.audio.fbank import FRAME_SHIFT, frame_count, log_mel, normalise, sample_count


@dataclass
class WindowBatch:
    """`data` is samples (B, S) or log-mel (B, F, 80). `frames` (B,) counts the real frames of padded samples."""

    data: Tensor
    frames: Tensor | None = None

    def pin_memory(self) -> "WindowBatch":
        return WindowBatch(self.data.pin_memory(), None if self.frames is None else self.frames.pin_memory())

    def features(self, device: torch.device) -> Tensor:
        """The model's input, computed on `device`: normalised log-mel (B, F, 80) or samples (B, S)."""
        data = self.data.to(device, non_blocking=True)
        if self.frames is not None:
            data = log_mel(data)
            repeated = torch.arange(data.shape[1], device=device) % self.frames.to(device, non_blocking=True)[:, None]
            data = data.take_along_dim(repeated[..., None], dim=1)
        return normalise(data)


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

    def cover(self, signal: np.ndarray) -> Iterator[np.ndarray]:
        """Windows over the whole signal, the last flush with its end. Digital silence has no score and is left out."""
        length, window = self._extent(signal)
        last = max(length - window, 0)
        windows = [self._cut(signal, start) for start in [*range(0, last, window), last]]
        audible = [cut for cut in windows if (cut != cut[0]).any()] if len(windows) > 1 else windows
        return iter((audible or windows)[: 1 if self.first_only else None])

    def batch(self, windows: Sequence[np.ndarray]) -> WindowBatch:
        if self.waveform:
            return WindowBatch(torch.from_numpy(np.stack([np.resize(window, self.samples) for window in windows])))
        if any(window.ndim == 2 for window in windows):
            frames = [window if window.ndim == 2 else log_mel(torch.tensor(window)).numpy() for window in windows]
            shape = (self.frames, frames[0].shape[1])
            return WindowBatch(torch.from_numpy(np.stack([np.resize(cut, shape) for cut in frames])))
        padded = np.zeros((len(windows), sample_count(self.frames)), np.float32)
        for row, window in zip(padded, windows):
            row[: len(window)] = window
        return WindowBatch(torch.from_numpy(padded), torch.tensor([frame_count(len(window)) for window in windows]))
