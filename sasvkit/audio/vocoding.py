"""Spoofs made of genuine speech. Each keeps the length, the speaker, the words and the room of its input.

A countermeasure that hears both versions can tell them apart only by what synthesis does, and so learns that.
"""

from functools import cache

import numpy as np
from numpy.random import Generator
from scipy import ndimage, signal

from sasvkit.audio.read import SAMPLE_RATE

FRAME = 512
FRAMING = {"nperseg": FRAME, "noverlap": FRAME * 3 // 4}
MEL_BANDS = 80
PHASE_ITERATIONS = 12
MOMENTUM = 0.5
HARMONICS_WIDTH = 4  # bins; smoothing over so many leaves the spectral envelope
ENVELOPE_BINS, ENVELOPE_FRAMES = (1, 4), (1, 3)  # the ranges of the further smoothing


def _spectrogram(samples: np.ndarray) -> np.ndarray:
    """(S,) → (bins, frames)."""
    return signal.stft(np.pad(samples.astype(np.float32), (0, FRAME)), **FRAMING)[2]


def _samples(spectrogram: np.ndarray, length: int) -> np.ndarray:
    return signal.istft(spectrogram, **FRAMING)[1][:length]


def _phases(spectrogram: np.ndarray) -> np.ndarray:
    return spectrogram / (np.abs(spectrogram) + 1e-12)


@cache
def _through_mel_bands() -> np.ndarray:
    """The matrix (bins, bins) that takes magnitudes to mel bands and, as well as it can, back."""
    mels = np.log1p(np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE) / 700)
    centres, spacing = np.linspace(0, mels[-1], MEL_BANDS + 2, retstep=True)
    bands = (1 - np.abs(mels - centres[1:-1, None]) / spacing).clip(min=0)
    return (np.linalg.pinv(bands) @ bands).astype(np.float32)


def mel_inversion(samples: np.ndarray, rng: Generator, recording: np.ndarray | None = None) -> np.ndarray:
    """As a vocoder does, from mel bands alone. The phase is found by fast Griffin-Lim (Perraudin et al., 2013)."""
    magnitudes = (_through_mel_bands() @ np.abs(_spectrogram(samples))).clip(min=0)
    phases = np.exp(2j * np.pi * rng.random(magnitudes.shape, np.float32))
    previous = np.zeros_like(phases)
    for _ in range(PHASE_ITERATIONS):
        consistent = _spectrogram(_samples(magnitudes * phases, len(samples)))
        phases, previous = _phases(consistent - MOMENTUM * previous), consistent
    return _samples(magnitudes * phases, len(samples))


def oversmoothing(samples: np.ndarray, rng: Generator, recording: np.ndarray | None = None) -> np.ndarray:
    """As an acoustic model does, which predicts an average envelope. The harmonics and the phase stay."""
    spectrogram = _spectrogram(samples)
    envelope = ndimage.gaussian_filter(np.log(np.abs(spectrogram) + 1e-9), (HARMONICS_WIDTH, 0))
    smoothed = ndimage.gaussian_filter(envelope, (rng.uniform(*ENVELOPE_BINS), rng.uniform(*ENVELOPE_FRAMES)))
    return _samples(spectrogram * np.exp(smoothed - envelope), len(samples))


VOCODERS = {"mel-inversion": mel_inversion, "oversmoothing": oversmoothing}
