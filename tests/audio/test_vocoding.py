import numpy as np
import pytest
from scipy import signal

from sasvkit.audio.vocoding import VOCODERS, mel_inversion, oversmoothing
from tests.support import RATE, voice


def band_levels(samples):
    """In decibels, for bands of 500 Hz and frames of 32 ms."""
    power = np.abs(signal.stft(samples, nperseg=512)[2][:-1]) ** 2
    return 10 * np.log10(power.reshape(16, 16, -1).sum(axis=1) + 1e-12)


@pytest.mark.parametrize("vocoder", VOCODERS.values())
@pytest.mark.parametrize("samples", [voice(1, 0, samples=400), voice(1, 0, samples=16_001), np.zeros(4000, np.float32)])
def test_the_length_stays_and_every_value_is_finite(vocoder, samples):
    made = vocoder(samples, np.random.default_rng(0))
    assert made.shape == samples.shape and np.isfinite(made).all()


def test_mel_inversion_keeps_the_bands_levels_and_loses_the_waveform():
    samples = voice(1, 0, samples=RATE)
    made = mel_inversion(samples, np.random.default_rng(0))
    assert np.median(np.abs(band_levels(made) - band_levels(samples))) < 3
    assert abs(np.corrcoef(samples, made)[0, 1]) < 0.3


def test_oversmoothing_keeps_the_waveform_and_slows_the_envelope():
    samples = voice(1, 0, samples=RATE)
    made = oversmoothing(samples, np.random.default_rng(0))
    assert np.corrcoef(samples, made)[0, 1] > 0.8
    before, after = (np.diff(band_levels(own)).std() for own in (samples, made))
    assert after < 0.95 * before
