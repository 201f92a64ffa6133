"""Tells telephone audio by its spectrum, since calls are often stored at a higher sample rate than they had."""

import numpy as np

from sasvkit.audio.read import SAMPLE_RATE

FRAME = 512
MOST_FRAMES = 2000  # spread over a long recording
TELEPHONE_BAND = (300, 3400)
UPPER_BAND = (4500, 7000)
EMPTY_DB = -44  # against the telephone band; wideband speech lies at -10 to -35


def is_telephone_band(samples: np.ndarray) -> bool:
    """Whether 16 kHz samples (S,) have next to nothing above 4 kHz."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    frames = frames[:: len(frames) // MOST_FRAMES + 1]
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(FRAME)))).sum(axis=0)
    hertz = np.fft.rfftfreq(FRAME, 1 / SAMPLE_RATE)
    lower, upper = (power[(low < hertz) & (hertz < high)].sum() for low, high in (TELEPHONE_BAND, UPPER_BAND))
    return bool(upper < lower * 10 ** (EMPTY_DB / 10))
