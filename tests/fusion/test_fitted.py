import json

import numpy as np
import pytest

from sasvkit.base.storage import digest
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.fitting import fit_fusion
from sasvkit.fusion.rules import RULES
from sasvkit.metrics.costs import COST_MODELS, DEFAULT_COSTS
from tests.made_scores import adcf, made_set
from tests.support import ROOT, write

DEV = made_set("dev")


def accepted_shares(scores, thresholds):
    """(3, K): the share of each class that each threshold accepts."""
    return (scores[:, None] > thresholds).reshape(3, 500, -1).mean(1)


@pytest.mark.parametrize("method", RULES)
def test_the_thresholds_are_the_best_of_their_kind_on_dev(method):
    fusion = fit_fusion(method, DEV.inputs(), DEFAULT_COSTS)
    fused = fusion.apply(DEV.asv, DEV.cm)
    for point in (point for name, point in fusion.operating_points.items() if name != "strict"):
        shares = accepted_shares(fused, np.array([point.threshold]))[:, 0]
        assert [1 - point.miss, point.nontarget, point.spoof] == pytest.approx(shares)

    strict = fusion.operating_points["strict"]
    shares = ((DEV.asv > strict.asv_threshold) & (DEV.cm > strict.cm_gate)).reshape(3, -1).mean(1)
    assert [1 - strict.miss, strict.nontarget, strict.spoof] == pytest.approx(shares)
    assert shares[0] > 0.7 and shares[1:].max() <= 0.01
    assert accepted_shares(fused, np.array([strict.threshold]))[1:].max() <= 0.01

    cheapest = fusion.operating_points["adcf"].threshold
    assert adcf(fused, DEV.labels, cheapest) == pytest.approx(adcf(fused, DEV.labels, fused).min())
    assert ("bayes" in fusion.operating_points) == (method == "llr")


def test_on_a_separable_dev_the_thresholds_are_in_the_middle_of_the_gap():
    asv = np.array([0.8, 0.1, 0.5])[DEV.labels] + np.where(np.arange(1500) == 1400, 0.1, 0)
    fusion = fit_fusion("sum", DEV.inputs({"asv": asv}, {"cm": np.where(DEV.labels == 2, -0.1, 0)}), DEFAULT_COSTS)
    assert [point.threshold for point in fusion.operating_points.values()] == pytest.approx([0.65, 0.65])
    assert fusion.equal_error_thresholds == pytest.approx({"asv": 0.45, "cm": -0.05})


def test_without_a_cm_spoofs_do_not_move_the_thresholds():
    with_spoofs = fit_fusion("asv-only", DEV.inputs(cm={}), DEFAULT_COSTS)
    bona_fide = made_set("dev", (500, 500, 0))
    without = fit_fusion("asv-only", bona_fide.inputs({"asv": DEV.asv[:1000]}, {}), DEFAULT_COSTS)
    for name, point in with_spoofs.operating_points.items():
        assert point.spoof == pytest.approx((DEV.asv[1000:] > point.threshold).mean())
        assert without.operating_points[name] == point.model_copy(update={"spoof": None})
    assert without.operating_points["strict"].miss < 0.05
    assert not without.checks_spoofs
    assert "spoof" not in without.meaning_of("strict")


def test_a_threshold_serves_only_the_costs_that_it_was_fitted_for():
    fusion = fit_fusion("product", DEV.inputs(), DEFAULT_COSTS)
    assert fusion.actual_threshold(DEFAULT_COSTS) == (fusion.operating_points["adcf"].threshold, "dev")
    assert fusion.actual_threshold(COST_MODELS["adcf2024"]) is None


@pytest.mark.parametrize("changes", [{}, {"dev": {}, "operating_points": {}, "normalised": False}])
def test_a_fusion_of_the_first_release_keeps_its_digest_and_its_plain_mean(changes):
    """That release took the digest of all stored fields but the version, and stamped it on its fused scores."""
    stored = json.loads((ROOT / "tests/stored/1/system/fusion/fusion.json").read_text()) | changes
    path = write("fusion.json", json.dumps(stored))
    del stored["version"]
    fusion = Fusion.read(path)
    fusion.write(path)
    assert fusion.digest == Fusion.read(path).digest == digest(stored)
    assert fusion.join("cm", {"a": np.array([1.0]), "b": np.array([4.0])}) == [2.5]
