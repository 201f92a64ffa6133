import numpy as np
import pytest
import torch
from transformers import SeamlessM4TFeatureExtractor, Wav2Vec2FeatureExtractor

from sasvkit.audio.windows import Windowing
from sasvkit.models.fbank import log_mel
from sasvkit.models.front_end import batch_windows
from tests.support import RATE, voice

CPU = torch.device("cpu")


def test_raw_frames_have_the_stock_scale_and_floor():
    """Normalisation would hide both, but feats.ark stores frames without it."""
    samples = voice(1, 0, samples=8240) + 0.1
    samples[4000:] = 0
    stock = SeamlessM4TFeatureExtractor()(samples, sampling_rate=RATE, do_normalize_per_mel_bins=False)
    found = log_mel(torch.tensor(samples, dtype=torch.float64))
    np.testing.assert_allclose(found, stock["input_features"].reshape(-1, 80), atol=1e-3)


def test_a_short_waveform_is_repeated_and_normalised_as_stock():
    samples = voice(1, 0, samples=3000) + 0.1
    expected = Wav2Vec2FeatureExtractor()(np.tile(samples, 3)[:8000], sampling_rate=RATE)["input_values"]
    found = batch_windows(Windowing(8000, waveform=True), [samples]).features(CPU)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("length", [3000, 20_000])
def test_samples_and_stored_frames_give_the_same_windows_and_features(length):
    windowing, samples = Windowing(8000), voice(1, 0, samples=length)
    from_samples = windowing.cover(samples)
    from_frames = windowing.cover(log_mel(torch.tensor(samples)).numpy())
    assert [window.start for window in from_samples] == [window.start for window in from_frames]
    expected = batch_windows(windowing, [window.values for window in from_samples]).features(CPU)
    mixed = batch_windows(windowing, [window.values for window in from_frames + from_samples]).features(CPU)
    np.testing.assert_allclose(mixed, expected.repeat(2, 1, 1), atol=1e-3)


def test_constant_features_normalise_to_zero():
    assert not batch_windows(Windowing(8000, waveform=True), [np.zeros(8000, np.float32)]).features(CPU).any()
