"""What the worst of many windows gets back, on made-up scores."""

import numpy as np
import pytest
from scipy import stats

from sasvkit.fusion.fitting import fit_fusion
from sasvkit.fusion.gate import genuine_dips
from sasvkit.fusion.inputs import Inputs
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.system.decision import Judge, WindowScores
from sasvkit.system.detection import Detector
from tests.fusion.test_strict import GENUINE, dev_set
from tests.system.test_decision import heard

BETWEEN_SPEAKERS = 2.0  # the deviation that is added to GENUINE's, which is then that within a speaker


@pytest.fixture(scope="module")
def judge():
    dev = dev_set(60, seed=0)
    voices = [int(name[1:].partition("-")[0]) for name in dev.trials.test.to_pylist()]
    offsets = stats.norm.ppf(np.linspace(0.01, 0.99, 60), scale=BETWEEN_SPEAKERS)
    shifted = Inputs(dev.trials, dev.asv, {"cm": dev.cm["cm"] + offsets[voices]})
    return Judge(fit_fusion("product", shifted, DEFAULT_COSTS), "strict")


def recordings(windows):
    rng = np.random.default_rng(1)
    return GENUINE.rvs((2000, windows), rng) + rng.normal(0, BETWEEN_SPEAKERS, (2000, 1))


def share_rejected(judge, scores):
    return np.mean([judge.seems_spoofed(heard(*windows)) for windows in scores])


@pytest.mark.parametrize("count", [1, 5, 20])
def test_many_independent_windows_are_rejected_no_more_often_than_one(count):
    spread = 1.7
    threshold = 10 + spread * np.log(0.02)  # one window in fifty falls below it
    scores = 10 - spread * np.random.default_rng(0).exponential(size=(4000, count))
    levels = [windows.min() + heard(*windows).allowance(threshold, spread, None) for windows in scores]
    assert 0.01 < np.mean(np.array(levels) < threshold) < 0.035


@pytest.mark.parametrize("count", [2, 5, 20])
def test_a_speakers_long_recording_is_rejected_about_as_often_as_a_short_one(judge, count):
    assert share_rejected(judge, recordings(count)) < share_rejected(judge, recordings(1)) + 0.04


def test_a_recording_that_is_clearly_genuine_elsewhere_hides_no_spoof(judge):
    fusion, gate = judge.fusion, judge.cm_threshold
    detector = Detector(gate, fusion.cm_spread, "dev", fusion.cm_dips)
    windows = tuple(WindowScores(second, second + 1, None, None) for second in range(20))
    for typical, passes in ((gate + 2, True), (gate + 7, False)):
        cm = heard(gate - 0.5, *[typical] * 19)
        assert judge.decide("test", 1.0, cm).accepted == passes
        assert detector.decide("test", cm, windows).suspect == (() if passes else ((0, 1),))


def test_no_recording_is_judged_more_harshly_than_its_worst_window_alone(judge):
    assert not judge.seems_spoofed(heard(judge.cm_threshold + 0.01, *[100.0] * 19))


def test_length_does_not_help_a_spoof_beyond_a_limit():
    assert heard(*[-3.0] * 500).allowance(0, 2.0, None) == 0
    assert heard(-9.0, *[30.0] * 5000).allowance(0, 1.0, None) == pytest.approx(np.log(40))


def test_dips_leave_out_what_sets_speakers_apart():
    rng = np.random.default_rng(0)
    speakers = rng.integers(100, size=20_000)
    dips = genuine_dips(10 * speakers - 1.7 * rng.exponential(size=20_000), speakers, 0.03)
    assert dips.depth == pytest.approx(1.7 * np.log(0.5 / 0.03), rel=0.05)
    assert dips.spread == pytest.approx(1.7, rel=0.05)


def test_speakers_with_few_utterances_show_no_dips():
    assert genuine_dips(np.arange(400.0), np.arange(400) // 4, 0.03) is None
