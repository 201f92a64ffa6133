import numpy as np
import pytest

from sasvkit.audio.windows import Windowing

RAMP = np.arange(1.0, 20_001)


def bounds(windowing, signal):
    return [(window.start, window.end) for window in windowing.cover(signal)]


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (3000, [(0, 3000)]),
        (8000, [(0, 8000)]),
        (8001, [(0, 8000), (1, 8001)]),
        (16_000, [(0, 8000), (8000, 16_000)]),
        (20_000, [(0, 8000), (8000, 16_000), (12_000, 20_000)]),
    ],
)
def test_windows_of_a_waveform_cover_all_of_it(length, expected):
    windowing = Windowing(8000, waveform=True)
    assert bounds(windowing, RAMP[:length]) == expected
    for window in windowing.cover(RAMP[:length]):
        np.testing.assert_equal(window.values, RAMP[window.start : window.end])


def test_filterbank_windows_hold_an_even_number_of_whole_frames():
    windowing = Windowing(8100)  # 49 frames fit
    expected = [(0, 7920), (7680, 15_600), (12_000, 19_920)]
    assert bounds(windowing, RAMP) == expected
    assert bounds(windowing, RAMP[:123, None].repeat(80, axis=1)) == expected


def test_digital_silence_is_left_out_unless_there_is_nothing_else():
    signal = RAMP.copy()
    signal[:8000] = 0.25
    assert bounds(Windowing(8000, waveform=True), signal) == [(8000, 16_000), (12_000, 20_000)]
    assert bounds(Windowing(8000, waveform=True, first_only=True), signal) == [(8000, 16_000)]
    assert len(bounds(Windowing(8000, waveform=True), np.zeros(20_000))) == 3


def test_a_random_window_may_start_anywhere_that_it_fits():
    rng, windowing = np.random.default_rng(0), Windowing(8000, waveform=True)
    windows = [windowing.random(RAMP[:8003], rng) for _ in range(50)]
    assert {(window[0], len(window)) for window in windows} == {(1, 8000), (2, 8000), (3, 8000), (4, 8000)}
