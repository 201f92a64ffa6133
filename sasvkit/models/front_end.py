"""From windows of audio to the batch of normalised features that a network reads.

A window that is too short is repeated. Padding it with zeros would distort its normalisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sasvkit.audio.frames import MEL_BINS
from sasvkit.audio.windows import Windowing, holds_frames
from sasvkit.models.fbank import log_mel, normalise


@dataclass
class WindowBatch:
    """Samples (B, S) or log-mel frames (B, F, 80).

    With `frame_counts` (B,), `data` holds zero-padded samples whose filterbanks are still to be computed, so that a GPU
    can do it. The counts say how many of each row's frames are real.
    """

    data: Tensor
    frame_counts: Tensor | None = None

    def pin_memory(self) -> WindowBatch:
        frame_counts = None if self.frame_counts is None else self.frame_counts.pin_memory()
        return WindowBatch(self.data.pin_memory(), frame_counts)

    def chunk(self, parts: int) -> list[WindowBatch]:
        """As `Tensor.chunk` does."""
        if self.frame_counts is None:
            return [WindowBatch(data) for data in self.data.chunk(parts)]
        return [WindowBatch(*part) for part in zip(self.data.chunk(parts), self.frame_counts.chunk(parts))]

    def features(self, device: torch.device) -> Tensor:
        """The network's input, computed on `device`: normalised log-mel frames (B, F, 80) or samples (B, S)."""
        data = self.data.to(device, non_blocking=True)
        if self.frame_counts is not None:
            frames = log_mel(data)
            frame_counts = self.frame_counts.to(device, non_blocking=True)
            real_frames = torch.arange(frames.shape[1], device=device) % frame_counts[:, None]
            data = frames.take_along_dim(real_frames[..., None], dim=1)
        return normalise(data)


def _as_frames(window: np.ndarray) -> np.ndarray:
    return window if holds_frames(window) else log_mel(torch.tensor(window)).numpy()


def batch_windows(windowing: Windowing, windows: Sequence[np.ndarray]) -> WindowBatch:
    """Each window is samples (S,) or stored frames (F, 80), and is at most as long as `windowing` says."""
    if any(map(holds_frames, windows)):
        repeated = [np.resize(_as_frames(window), (windowing.frames, MEL_BINS)) for window in windows]
        return WindowBatch(torch.from_numpy(np.stack(repeated)))
    samples, frame_counts = windowing.filled(windows)
    return WindowBatch(torch.from_numpy(samples), None if frame_counts is None else torch.from_numpy(frame_counts))
