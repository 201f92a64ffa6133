import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.rules import RULES, DevScores
from sasvkit.metrics.costs import DEFAULT_COSTS
from tests.made_scores import made_set

DEV = made_set("dev")
BONA_FIDE = DEV.labels != 2


def fitted(method, asv=DEV.asv, cm=DEV.cm):
    return Fusion.fit(method, DevScores(asv, cm, DEV.labels), DEFAULT_COSTS)


FUSIONS = {method: fitted(method) for method in RULES}
GATES = {"asv": 0.7, "cm": 0.45}
LINES = {"asv_slope": 5, "asv_offset": -1, "cm_slope": 2, "cm_offset": 2 * math.log(6), "spoof_share": 0.8}


@pytest.mark.parametrize(
    ("method", "parameters", "expected"),
    [
        ("product", {}, 0.25 / (1 + math.exp(-0.2))),
        ("sum", {}, 0.2 - math.log(3)),
        ("normalized-sum", {}, 0.85),
        ("cascade", {"cm": -2, "floor": -1}, 0.2),
        ("cascade", {"cm": -math.log(3), "floor": -1}, -1),
        ("cm-gating", GATES, 0.25 * -0.2 + 0.6 * 0.8),
        ("asv-gating", GATES, 0.25 * 0.9 + 0.6 * -0.1),
        ("double-gating", GATES, 0.25 * -0.2 + 0.6 * -0.1),
        ("llr", LINES, -math.log(0.2 / 1 + 0.8 / 4)),
    ],
)
def test_each_rule_on_a_worked_example(method, parameters, expected):
    """On a scale of 0 to 1 the scores are 0.6 and 0.25. With LINES their likelihood ratios are 1 and 4."""
    fused = RULES[method].apply(np.array([0.2]), np.array([-math.log(3)]), parameters)
    assert fused == pytest.approx([expected])


def test_the_cascade_and_the_gates_cut_where_devs_errors_are_equal():
    for cm_threshold, cm in [(FUSIONS["cascade"].parameters["cm"], DEV.cm), (gate("cm"), expit(DEV.cm))]:
        assert (cm[BONA_FIDE] <= cm_threshold).mean() == pytest.approx((cm[~BONA_FIDE] > cm_threshold).mean(), abs=2e-3)
    passed = (DEV.asv + 1) / 2 > gate("asv")
    assert (~passed[DEV.labels == 0]).sum() == passed[DEV.labels == 1].sum() > 0


def gate(task):
    return FUSIONS["double-gating"].parameters[task]


@pytest.mark.parametrize("scale", [1, 30])
def test_the_cascades_floor_is_below_every_asv_score(scale):
    fusion = fitted("cascade", scale * DEV.asv)
    passed, stopped = fusion.apply(np.array([-0.99, 1]) * scale, np.array([50.0, -50]))
    assert stopped < passed
    with pytest.raises(SasvkitError, match=r"-1e\+06 is below all that dev prepared for"):
        fusion.apply(np.array([0.5, -1e6]), np.zeros(2))


def test_scores_that_are_all_negative_are_no_cosines_and_get_a_lower_floor():
    distances = 9 * (DEV.asv - 1)
    assert fitted("cascade", distances).parameters["floor"] < distances.min()
    with pytest.raises(SasvkitError, match="needs ASV cosines"):
        fitted("product", distances)


def test_a_cosine_may_pass_1_by_rounding():
    assert FUSIONS["product"].apply(np.array([1.00001]), np.zeros(1)) == pytest.approx([expit(1) / 2], abs=1e-5)


@pytest.mark.parametrize(("method", "shift"), [("cm-gating", 6), ("double-gating", -6)])
def test_a_gate_whose_threshold_is_near_an_end_is_refused(method, shift):
    with pytest.raises(SasvkitError, match=r"CM threshold .* outside 0\.02 to 0\.98"):
        fitted(method, cm=DEV.cm + shift)
    assert fitted("asv-gating", cm=DEV.cm + shift).operating_points


@given(st.floats(-50, 50), st.floats(-1e3, 1e3), st.floats(0, 5), st.floats(0, 50))
def test_llr_never_falls_when_an_input_rises(asv, cm, asv_rise, cm_rise):
    fused = FUSIONS["llr"].apply(np.array([asv, asv + asv_rise, asv]), np.array([cm, cm, cm + cm_rise]))
    assert np.isfinite(fused).all()
    assert (fused[1:] >= fused[0]).all()


@pytest.mark.parametrize("method", RULES)
def test_the_best_case_is_the_highest_score_of_any_cosine(method):
    fusion = FUSIONS[method]
    cosines = np.linspace(-1, 1, 20_001)
    for cm in np.linspace(-12, 12, 25):
        highest = fusion.apply(cosines, np.full(len(cosines), cm)).max()
        assert highest - 1e-12 <= fusion.best_case(np.array([cm]))[0] <= highest + 1e-4
