"""Speed perturbation (Ko et al., 2015)."""

import numpy as np
import soxr

from sasvkit.audio.read import MIN_SAMPLES, SAMPLE_RATE


def change_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    """(S,) → (S / speed,). As with a tape, pitch and formants move too, so the voice becomes another."""
    changed = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)
    return changed if len(changed) >= MIN_SAMPLES else np.resize(changed, MIN_SAMPLES)
