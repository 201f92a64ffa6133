import numpy as np
import pytest

from sasvkit.audio import speech
from sasvkit.audio.speech import find_speech, speech_probabilities
from tests.support import RATE, needs_shared, noise, real_clips, shell

TIME = np.arange(10 * RATE) / RATE
NOT_SPEECH = {
    "white noise": noise(10, 1, slope=0),
    "brown noise": noise(10, 1, slope=1),
    "busy tone": (np.sin(2 * np.pi * 480 * TIME) + np.sin(2 * np.pi * 620 * TIME)) * (TIME % 1 < 0.5),
    "hum": sum(np.sin(2 * np.pi * 50 * harmonic * TIME) / harmonic for harmonic in range(1, 20)),
    "sweep": np.sin(2 * np.pi * (100 * TIME + 150 * TIME**2)),
    "digital silence": np.zeros_like(TIME),
}


@pytest.mark.parametrize("name", NOT_SPEECH)
@pytest.mark.parametrize("level", [0.1, 1e-3])
def test_tones_and_noise_are_no_speech(name, level):
    assert not len(find_speech((level * NOT_SPEECH[name]).astype(np.float32)))


@needs_shared
@pytest.mark.parametrize("attack", ["a00", "a01", "a03", "a05"])
@pytest.mark.parametrize("gain", [1, 0.03, 0.003])
def test_speech_of_any_kind_and_level_is_found_beside_loud_speech(attack, gain):
    for loud, other in zip(real_clips("a00")[::15], real_clips(attack)[3::4]):
        samples = np.concatenate([loud, np.zeros(2 * RATE, np.float32), gain * other]) + noise(8, 2e-5)
        is_speech = np.zeros(len(samples), bool)
        for start, end in find_speech(samples):
            is_speech[start:end] = True
        assert is_speech[5 * RATE :].mean() > 0.5
        assert not is_speech[round(3.4 * RATE) : round(4.8 * RATE)].any()


@needs_shared
def test_a_long_recording_is_read_in_parts_with_the_same_result(monkeypatch):
    samples = np.concatenate(real_clips("a00")[:3])
    whole = speech_probabilities(samples)
    monkeypatch.setattr(speech, "FRAMES_AT_ONCE", 37)
    np.testing.assert_allclose(speech_probabilities(samples), whole, atol=0.02)


def test_the_detector_imports_no_torch():
    code = "import sys, numpy; from sasvkit.audio.speech import find_speech; find_speech(numpy.ones(9000, 'f4'))"
    assert shell(f"python -c \"{code}; print('torch' in sys.modules)\"").out == "False\n"
