import numpy as np
import pytest
from hypothesis import given

from sasvkit.base.errors import SasvkitError
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.tandem import AsvRates, min_tdcf, teer
from tests.metrics.definitions import THREE_CLASSES, THRESHOLDS, accepted, curve_of


@pytest.mark.parametrize("asv", [AsvRates(0.02, 0.03, 0.46, "given"), AsvRates(0.6, 0.1, 0.9, "given")])
@given(THREE_CLASSES)
def test_min_tdcf_follows_its_definition(asv, classes):
    def cost(bona_fide_passed, spoofs_passed):
        miss = 1 - bona_fide_passed * (1 - asv.miss)
        return 0.9405 * miss + 0.095 * bona_fide_passed * asv.nontarget + 0.5 * spoofs_passed * asv.spoof

    bona_fide, spoofs = classes[0] + classes[1], classes[2]
    best = min(cost(accepted(bona_fide, threshold), accepted(spoofs, threshold)) for threshold in THRESHOLDS)
    without_a_cm = min(cost(1, 1), cost(0, 0))
    assert min_tdcf(curve_of(classes), DEFAULT_COSTS, asv) == pytest.approx(best / without_a_cm)


def test_asv_rates_are_taken_at_the_eer_threshold_which_is_itself_accepted():
    curve = curve_of(([3, 6, 7, 8], [0, 1, 2, 5], [0, 3, 4, 9, 9]))
    assert AsvRates.at_equal_error(curve) == AsvRates(miss=0, nontarget=0.25, spoof=0.8, origin="scores")


def test_asv_rates_are_given_by_name_or_as_three_fractions():
    assert AsvRates.parse("0,0.5,1") == AsvRates(0, 0.5, 1, "given")
    assert AsvRates.parse("asvspoof5").spoof == pytest.approx(0.4607, abs=1e-4)
    for text in ("0.1,0.2", "2,2,46", "-0.1,0,0", "theirs"):
        with pytest.raises(SasvkitError, match="three rates from 0 to 1"):
            AsvRates.parse(text)


def test_behind_a_faultless_asv_system_there_is_no_tdcf():
    curve = curve_of(([5, 6], [0, 1], [0, 1]))
    assert min_tdcf(curve, DEFAULT_COSTS, AsvRates.at_equal_error(curve)) is None


def test_teer_agrees_with_a_search_of_all_threshold_pairs():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 400)
    asv = rng.normal(np.array([2, 0, 1.5])[labels])
    cm = rng.normal(np.array([2, 2, 0])[labels])
    # Each score in turn is the threshold: the ASV system's down the rows, and the CM's across.
    target, nontarget, spoof = ((asv[labels == label, None] > asv).mean(0)[:, None] for label in range(3))
    bona_fide_passed = (cm[labels < 2, None] > cm).mean(0)
    spoofs_passed = (cm[labels == 2, None] > cm).mean(0)
    rates = np.reshape([1 - target * bona_fide_passed, nontarget * bona_fide_passed, spoof * spoofs_passed], (3, -1))
    expected = rates[:, np.ptp(rates, axis=0).argmin()].mean()
    assert teer(Curve.of(asv, labels), Curve.of(cm, labels)) == pytest.approx(expected, abs=1e-3)
