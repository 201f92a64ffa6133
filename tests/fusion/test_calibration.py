import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, logit

from sasvkit.fusion.calibration import CrossEntropy, calibrate, logistic_regression
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.rules import DevScores
from sasvkit.metrics.costs import DEFAULT_COSTS
from tests.made_scores import made_set


def test_calibration_finds_the_true_ratio_of_two_gaussians():
    rng = np.random.default_rng(0)
    assert calibrate(rng.normal(3, 1, 90_000), rng.normal(1, 1, 30_000)) == pytest.approx((2, -4), abs=0.06)


def test_several_systems_of_any_scale_get_their_true_slopes():
    is_positive = np.arange(60_000) < 20_000
    gaps, scales = np.array([[1], [2], [0.5]]), np.array([[1e-9], [1], [1e9]])
    scores = scales * np.random.default_rng(0).normal(gaps * is_positive)
    slopes, offset = logistic_regression(scores, CrossEntropy.balanced(is_positive))
    assert slopes == pytest.approx((gaps / scales).ravel(), rel=0.06)
    assert offset == pytest.approx(-(gaps**2).sum() / 2, abs=0.06)


def test_the_gradient_and_the_curvature_are_the_derivatives_of_the_loss():
    loss = CrossEntropy.of(np.array([0, 0, 1, 2]), (0.5, 0.3, 0.2))
    logits, steps = np.array([2.0, -1, 0.5, -3]), 1e-4 * np.eye(4)
    above, below = (np.array([loss(logits + sign * step) for step in steps]) for sign in (1, -1))
    assert loss.gradient(logits) == pytest.approx((above - below) / 2e-4, rel=1e-5)
    assert loss.curvature(logits) == pytest.approx((above + below - 2 * loss(logits)) / 1e-8, rel=1e-3)


def test_separated_classes_are_sent_to_platts_targets():
    slope, offset = calibrate(np.full(8, 5.0), np.full(3, 1.0))
    assert [5 * slope + offset, slope + offset] == pytest.approx(logit([9 / 10, 1 / 5]), abs=1e-6)


def test_llr_has_the_lines_that_minimise_the_cost_weighted_cross_entropy():
    dev = made_set("dev", (200, 300, 100))
    cm = dev.cm + 10 * dev.asv * (dev.labels != 2) + 4  # it knows speakers too, so separate calibrations are not best
    sizes = np.array([200, 300, 100])[dev.labels]
    weights = np.array([0.9405, 0.095, 0.5])[dev.labels] / sizes
    targets = np.where(dev.labels == 0, (sizes + 1) / (sizes + 2), 1 / (sizes + 2))

    def loss(lines):
        asv_slope, asv_offset, cm_slope, cm_offset = lines
        against = 0.095 * np.exp(-asv_slope * dev.asv - asv_offset) + 0.5 * np.exp(-cm_slope * cm - cm_offset)
        log_odds = np.log(0.9405 / against)
        return -weights @ (targets * np.log(expit(log_odds)) + (1 - targets) * np.log(expit(-log_odds)))

    fitted = Fusion.fit("llr", DevScores(dev.asv, cm, dev.labels), DEFAULT_COSTS).parameters
    lines = [fitted[key] for key in ("asv_slope", "asv_offset", "cm_slope", "cm_offset")]
    assert lines == pytest.approx(minimize(loss, lines, method="Nelder-Mead").x, rel=2e-3)
    assert fitted["spoof_share"] == pytest.approx(0.5 / 0.595)
