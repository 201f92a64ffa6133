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
POVEY_EXPONENT = 0.85
PCM_SCALE = 2**15  # Kaldi works on the values of 16-bit samples
ENERGY_FLOOR = torch.finfo(torch.float32).eps
VARIANCE_FLOOR = 1e-7


def _mel(hertz: Tensor) -> Tensor:
    return 1127 * torch.log1p(hertz / 700)


def _mel_filters() -> Tensor:
    """(FFT bins, MEL_BINS): triangles that are evenly spaced, and straight, on the mel scale."""
    lowest, highest = _mel(torch.tensor([LOWEST_HZ, SAMPLE_RATE / 2], dtype=torch.float64)).tolist()
    centres = torch.linspace(lowest, highest, MEL_BINS + 2, dtype=torch.float64)[1:-1]
    spacing = centres[1] - centres[0]
    bins = _mel(torch.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE, dtype=torch.float64))
    distances = (bins[:, None] - centres).abs()
    return (1 - distances / spacing).clamp(min=0)


@cache
def _window_and_filters(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False):  # cached tensors must also serve later calls outside that mode
        povey = torch.hann_window(FRAME_LENGTH, periodic=False, dtype=torch.float64) ** POVEY_EXPONENT
        return (povey * PCM_SCALE).to(device, dtype), _mel_filters().to(device, dtype)


def log_mel(samples: Tensor) -> Tensor:
    """Samples (..., S) between -1 and 1 → frames (..., F, 80), not yet normalised."""
    window, filters = _window_and_filters(samples.device, samples.dtype)
    frames = samples.unfold(-1, FRAME_LENGTH, FRAME_SHIFT)
    frames = frames - frames.mean(-1, keepdim=True)
    # The roll gives the first sample a wrong predecessor, but the window is zero there.
    emphasised = torch.sub(frames, frames.roll(1, -1), alpha=PREEMPHASIS)
    spectrum = torch.fft.rfft(emphasised * window, FFT_SIZE)
    power = spectrum.real.square() + spectrum.imag.square()
    return (power @ filters).clamp(min=ENERGY_FLOOR).log()


def long_log_mel(recording: np.ndarray, block: int = 6000) -> np.ndarray:
    """`log_mel` of one recording (S,) of any length. It takes `block` frames at a time, to bound the memory."""
    samples = torch.from_numpy(recording)
    blocks = []
    for first_frame in range(0, frame_count(len(samples)), block):
        start = first_frame * FRAME_SHIFT
        blocks.append(log_mel(samples[start : start + sample_count(block)]))
    return torch.cat(blocks).numpy()


def normalise(features: Tensor) -> Tensor:
    """Zero mean and unit variance over time, for frames (B, F, 80) or samples (B, S)."""
    centred = features - features.mean(1, keepdim=True)
    variance = centred.square().sum(1, keepdim=True) / (features.shape[1] - 1)
    return centred * (variance + VARIANCE_FLOOR).rsqrt()
