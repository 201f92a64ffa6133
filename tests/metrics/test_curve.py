import numpy as np
import pytest
from hypothesis import given
from scipy.stats import mannwhitneyu

from sasvkit.metrics.curve import equal_error_point
from tests.metrics.definitions import THREE_CLASSES, THRESHOLDS, accepted, curve_of


@given(THREE_CLASSES)
def test_the_rates_at_any_threshold_are_those_of_counting(classes):
    curve = curve_of(classes)
    for threshold in THRESHOLDS:
        index = curve.index(threshold)
        assert curve.false_accepts(2)[index] == pytest.approx(accepted(classes[2], threshold))
        assert curve.misses(0, 1)[index] == pytest.approx(1 - accepted(classes[0] + classes[1], threshold))


@given(THREE_CLASSES)
def test_the_auc_is_the_mann_whitney_statistic(classes):
    target, nontarget, _ = classes
    pairs_won = mannwhitneyu(target, nontarget, method="asymptotic").statistic
    assert curve_of(classes).auc() == pytest.approx(pairs_won / (len(target) * len(nontarget)))


def test_a_midway_threshold_is_finite_and_between_the_scores():
    curve = curve_of(([4, 4], [2, 2], [1]))
    assert [curve.midway_threshold(index) for index in range(4)] == [np.nextafter(1, 0), 1.5, 3, 4]


def test_a_midway_threshold_still_accepts_the_next_float():
    low = np.nextafter(1.0, 2)
    assert curve_of(([np.nextafter(low, 2)], [low], [low])).midway_threshold(1) == low


def test_the_eer_threshold_is_the_highest_rejected_score_or_the_middle_of_a_gap():
    assert equal_error_point(np.array([2.0, 6]), np.array([1.0, 4])) == (0.5, 2)
    assert equal_error_point(np.array([6.0, 9]), np.array([1.0, 4])) == (0, 5)
