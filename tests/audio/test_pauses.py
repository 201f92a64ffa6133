"""Here a sample is speech if it is positive, and its value tells where in the recording it lay."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sasvkit.audio import pauses
from sasvkit.audio.signals import Signals
from sasvkit.audio.windows import Windowing
from sasvkit.kaldi.datadir import DataDir
from tests.support import RATE, needs_shared, noise, real_clips, run, save, write

WINDOWING = Windowing(3 * RATE, waveform=True, max_pause=RATE)


@pytest.fixture(scope="class")
def _positive_is_speech():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pauses, "find_speech", lambda x: np.flatnonzero(np.diff(np.pad(x > 0, 1))).reshape(-1, 2))
        yield


def recording(*seconds):
    """Pauses and speech in turn, beginning with a pause."""
    signs = np.concatenate([np.full(round(RATE * length), 1 if n % 2 else -1) for n, length in enumerate(seconds)])
    return (signs * np.arange(1, len(signs) + 1)).astype(np.float64)


def bounds(signal, windowing=WINDOWING):
    return [(window.start / RATE, window.end / RATE) for window in windowing.cover(signal)]


@pytest.mark.usefixtures("_positive_is_speech")
class TestWindows:
    def test_long_pauses_are_cut_down_to_a_margin_and_each_stretch_has_its_own_windows(self):
        assert bounds(recording(4, 4, 2, 1, 3)) == [(3.85, 6.85), (5.15, 8.15), (9.85, 11.15)]

    def test_too_little_speech_joins_its_neighbour(self):
        assert bounds(recording(0, 0.25, 5, 1, 5, 1.25, 5, 0.25)) == [(0, 6.4), (11.1, 17.75)]

    def test_a_speaker_model_may_hear_all_speech_as_one(self):
        windowing = Windowing(60 * RATE, waveform=True, max_pause=RATE, joins_stretches=True)
        [window] = windowing.cover(recording(4, 4, 2, 1, 3))
        assert len(window.values) == round(5.6 * RATE)

    @pytest.mark.parametrize("seconds", [(1, 2, 1, 3, 1), (7,)])
    def test_audio_without_long_pauses_or_without_speech_is_heard_as_it_is(self, seconds):
        signal, whole = recording(*seconds), Windowing(3 * RATE, waveform=True)
        assert bounds(signal) == bounds(signal, whole)
        drawn = [windowing.random(signal, np.random.default_rng(1)) for windowing in (WINDOWING, whole)]
        np.testing.assert_array_equal(*drawn)

    @given(st.lists(st.integers(2, 45).map(lambda tenths: tenths / 10), min_size=2, max_size=9))
    def test_all_speech_is_heard_and_no_long_pause(self, seconds):
        signal = recording(*seconds)
        windows = WINDOWING.cover(signal)
        assert np.isin(signal[signal > 0], np.concatenate([window.values for window in windows])).all()
        for window in windows:
            assert (abs(window.values[0]) - 1, abs(window.values[-1])) == (window.start, window.end)
        for values in [*(window.values for window in windows), WINDOWING.random(signal, np.random.default_rng(0))]:
            gaps = np.diff(np.flatnonzero(np.pad(values > 0, 1, constant_values=True)))
            assert gaps.max() <= RATE + 1


@needs_shared
def test_cached_filterbanks_are_not_used_for_audio_with_long_pauses():
    speech = real_clips("a00")[0]
    paths = save("plain.wav", speech), save("paused.wav", np.concatenate([speech, noise(3)]))
    write("set/wav.scp", *(f"{number} {path}" for number, path in enumerate(paths)))
    run("extract set")
    data = DataDir.read(Path("set"))
    for max_pause, dimensions in [(RATE, [2, 1]), (None, [2, 2])]:
        signals = Signals(data, np.arange(2), False, max_pause)
        assert [signals(row).ndim for row in range(2)] == dimensions
