"""Batched Kaldi-style log-mel filterbanks, equal to SeamlessM4TFeatureExtractor's."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from sasvkit.audio.frames import FRAME_LENGTH, FRAME_SHIFT, MEL_BINS, frame_count, sample_count
from sasvkit.audio.read import SAMPLE_RATE

FFT_SIZE = 512
LOWEST_HZ = 20
PREEMPHASIS = 0.97
PCM_SCALE = 2**15
ENERGY_FLOOR = torch.finfo(torch.float32).eps
VARIANCE_FLOOR = 1e-7


@cache
def _constants(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Povey's window (FRAME_LENGTH,) and triangles in mel space (FFT bins, MEL_BINS)."""

    def mel(hertz: Tensor) -> Tensor:
        return 1127 * torch.log1p(hertz / 700)

    with torch.inference_mode(False):
        low, high = mel(torch.tensor([LOWEST_HZ, SAMPLE_RATE / 2], dtype=torch.float64)).tolist()
        centres = torch.linspace(low, high, MEL_BINS + 2, dtype=torch.float64)[1:-1]
        bins = mel(torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE, dtype=torch.float64))
        triangles = (1 - (bins[:, None] - centres).abs() / (centres[1] - centres[0])).clamp(min=0)
        window = torch.hann_window(FRAME_LENGTH, periodic=False, dtype=torch.float64) ** 0.85 * PCM_SCALE
        return window.to(device, dtype), triangles.to(device, dtype)


def log_mel(samples: Tensor) -> Tensor:
    """(..., samples) in -1 to 1 → (..., frames, 80), not yet normalised."""
    window, triangles = _constants(samples.device, samples.dtype)
    frames = samples.unfold(-1, FRAME_LENGTH, FRAME_SHIFT)
    frames = frames - frames.mean(-1, keepdim=True)
    # The window is zero at the first sample, so what precedes that sample does not matter.
    frames = torch.sub(frames, frames.roll(1, -1), alpha=PREEMPHASIS) * window
    spectrum = torch.fft.rfft(frames, FFT_SIZE)
    return ((spectrum.real.square() + spectrum.imag.square()) @ triangles).clamp(min=ENERGY_FLOOR).log()


def long_log_mel(recording: np.ndarray, block: int = 6000) -> np.ndarray:
    """`log_mel` of one recording of any length, a minute at a time."""
    samples = torch.from_numpy(recording)
    starts = range(0, frame_count(len(samples)), block)
    return torch.cat([log_mel(samples[start * FRAME_SHIFT :][: sample_count(block)]) for start in starts]).numpy()


def normalise(features: Tensor) -> Tensor:
    """Zero mean and unit variance over the time axis of (B, T, ...)."""
    centred = features - features.mean(1, keepdim=True)
    variance = centred.square().sum(1, keepdim=True) / (features.shape[1] - 1)
    return centred * (variance + VARIANCE_FLOOR).rsqrt()
