"""Additive noise, reverberation and RawBoost. Each keeps the length and the alignment of its input."""

import numpy as np
from numpy.random import Generator
from scipy import signal

from sasvkit.audio.read import SAMPLE_RATE

NOISE_SNR_DB = (5, 25)
RT60_SECONDS = (0.1, 0.7)
DIRECT_TO_REVERBERANT_DB = (0, 15)


def _rms(samples: np.ndarray) -> float:
    return max(float(np.sqrt(np.mean(np.square(samples, dtype=np.float64)))), 1e-12)


def _mix(samples: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    return samples + noise * (_rms(samples) / _rms(noise) * 10 ** (-snr_db / 20))


def add_noise(samples: np.ndarray, rng: Generator, recording: np.ndarray | None = None) -> np.ndarray:
    """Add a stretch of `recording`, or else noise of a random colour between white and brown."""
    if recording is None:
        hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE).clip(min=50)
        white_spectrum = np.fft.rfft(rng.standard_normal(len(samples)))
        slope = rng.random()
        noise = np.fft.irfft(white_spectrum / hertz**slope, len(samples))
    else:
        start = rng.integers(len(recording))
        noise = recording.take(start + np.arange(len(samples)), mode="wrap")
    return _mix(samples, noise, rng.uniform(*NOISE_SNR_DB))


def reverberate(samples: np.ndarray, rng: Generator, recording: np.ndarray | None = None) -> np.ndarray:
    """Convolve with the impulse response `recording`, or else a direct path and an exponentially decaying tail."""
    if recording is None:
        length = int(rng.uniform(*RT60_SECONDS) * SAMPLE_RATE)
        decay = np.logspace(0, -3, length)  # by 60 dB
        recording = rng.standard_normal(length) * decay
        recording[0] = np.linalg.norm(recording) * 10 ** (rng.uniform(*DIRECT_TO_REVERBERANT_DB) / 20)
    direct = int(np.abs(recording).argmax())
    response = recording * np.sign(recording[direct])  # keeps the speech's polarity
    wet = signal.oaconvolve(samples, response)[direct : direct + len(samples)]
    return wet * (_rms(samples) / _rms(wet))


def _notched(samples: np.ndarray, rng: Generator) -> np.ndarray:
    """Pass through five random band-stop filters of linear phase, with a peak gain of 1."""
    taps = np.ones(1)
    for _ in range(5):
        centre, width = rng.uniform(20, SAMPLE_RATE / 2), rng.uniform(100, 1000)
        band = np.clip([centre - width / 2, centre + width / 2], 1, SAMPLE_RATE / 2 - 1)
        odd_length = int(rng.integers(10, 100)) | 1
        taps = np.convolve(taps, signal.firwin(odd_length, band, fs=SAMPLE_RATE))
    peak_gain = np.abs(np.fft.rfft(taps, 1024)).max()
    return signal.oaconvolve(samples, taps / peak_gain, mode="same")


def rawboost(samples: np.ndarray, rng: Generator, recording: np.ndarray | None = None) -> np.ndarray:
    """The three noises of Tak et al. (2022), in series. `recording` is unused; every effect is called alike."""
    # Convolutive noise: the first five powers of the signal, each through its own filter.
    gains = 10 ** (-np.append(0, rng.uniform(5, 20, 4)) / 20)
    terms = [gain * _notched(samples**power, rng) for power, gain in enumerate(gains, 1)]
    distorted = np.sum(terms, axis=0)
    distorted -= distorted.mean()
    # Impulsive noise: up to a tenth of the samples are scaled at random.
    is_hit = rng.random(len(distorted)) < rng.uniform(0, 0.1)
    distorted[is_hit] *= 1 + 2 * rng.uniform(-1, 1, (2, is_hit.sum())).prod(axis=0)
    # Stationary coloured noise.
    noise = _notched(rng.standard_normal(len(distorted)), rng)
    return _mix(distorted, noise, rng.uniform(10, 40))


EFFECTS = {"noise": add_noise, "reverb": reverberate, "rawboost": rawboost}
