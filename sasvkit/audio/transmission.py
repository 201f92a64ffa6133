"""What telephones and lossy files do to speech, with no need of ffmpeg. Each keeps the length and the alignment."""

import io

import numpy as np
import soundfile
import soxr
from numpy.random import Generator
from scipy import signal

from sasvkit.audio.read import SAMPLE_RATE

TELEPHONE_RATE = 8000
LOWEST_HERTZ = (50, 350)
HIGHEST_HERTZ = (3200, 3900)
OPUS_KBPS = (10, 32)
OPUS_KBPS_RANGE = (6, 256)  # libsndfile spreads its compression levels, from 1 down to 0, evenly over this


def _through_file(samples: np.ndarray, rate: int, container: str, codec: str, level: float | None = None) -> np.ndarray:
    """Code the samples at `rate`, and give them back at 16 kHz."""
    resampled = soxr.resample(samples, SAMPLE_RATE, rate)
    gain = 0.9 / max(float(np.abs(resampled).max()), 0.9)  # only what would be clipped is turned down
    file = io.BytesIO()
    soundfile.write(file, gain * resampled, rate, codec, format=container, compression_level=level)
    file.seek(0)
    decoded = soxr.resample(soundfile.read(file)[0], rate, SAMPLE_RATE) / gain
    return np.pad(decoded, (0, max(len(samples) - len(decoded), 0)))[: len(samples)]


def through_line(samples: np.ndarray, band: tuple[float, float], codec: str) -> np.ndarray:
    """`band` is in hertz, and `codec` is soundfile's name for it."""
    filtered = signal.sosfiltfilt(signal.butter(3, band, "bandpass", fs=SAMPLE_RATE, output="sos"), samples)
    return _through_file(filtered, TELEPHONE_RATE, "WAV", codec)


def telephone(samples: np.ndarray, rng: Generator, recording: np.ndarray | None = None) -> np.ndarray:
    """A telephone's band, then G.711 or a mobile network's GSM."""
    band = rng.uniform(*LOWEST_HERTZ), rng.uniform(*HIGHEST_HERTZ)
    return through_line(samples, band, str(rng.choice(["ULAW", "ALAW", "GSM610"])))


def opus(samples: np.ndarray, rng: Generator, recording: np.ndarray | None = None) -> np.ndarray:
    """As in calls over the internet and in voice messages."""
    lowest, highest = OPUS_KBPS_RANGE
    level = 1 - (rng.uniform(*OPUS_KBPS) - lowest) / (highest - lowest)
    return _through_file(samples, SAMPLE_RATE, "OGG", "OPUS", level)


TRANSMISSIONS = {"telephone": telephone, "opus": opus}
