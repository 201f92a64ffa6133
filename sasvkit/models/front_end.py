"""From windows of audio to the batch of normalised features that a trained branch reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sasvkit.audio.frames import frame_count, sample_count
from sasvkit.audio.windows import Windowing
from sasvkit.models.fbank import log_mel, normalise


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


def batch_windows(windowing: Windowing, windows: Sequence[np.ndarray]) -> WindowBatch:
    if windowing.waveform:
        return WindowBatch(torch.from_numpy(np.stack([np.resize(window, windowing.samples) for window in windows])))
    if any(window.ndim == 2 for window in windows):
        frames = [window if window.ndim == 2 else log_mel(torch.tensor(window)).numpy() for window in windows]
        shape = (windowing.frames, frames[0].shape[1])
        return WindowBatch(torch.from_numpy(np.stack([np.resize(cut, shape) for cut in frames])))
    padded = np.zeros((len(windows), sample_count(windowing.frames)), np.float32)
    for row, window in zip(padded, windows):
        row[: len(window)] = window
    return WindowBatch(torch.from_numpy(padded), torch.tensor([frame_count(len(window)) for window in windows]))
