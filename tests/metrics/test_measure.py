import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sasvkit.base.errors import SasvkitError
from sasvkit.metrics.costs import COST_MODELS, DEFAULT_COSTS, cost_model
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.measure import TRACK_1_COSTS, chosen_metrics, measure, trial_metrics
from sasvkit.metrics.scored import Scored
from tests.made_scores import adcf
from tests.metrics.definitions import THREE_CLASSES, THRESHOLDS, curve_of, eer, scores_and_labels

WEIGHTS = {"asvspoof5": (0.9405, 0.095, 0.5), "adcf2024": (0.9, 0.5, 1)}


@given(THREE_CLASSES, st.sampled_from(list(WEIGHTS)))
def test_metrics_follow_their_definitions_with_ties(classes, costs):
    target, nontarget, spoof = classes
    scores, labels = scores_and_labels(classes)
    expected = {
        "min_adcf": adcf(scores, labels, THRESHOLDS, WEIGHTS[costs]).min(),
        "act_adcf": adcf(scores, labels, 1, WEIGHTS[costs]),
        "sasv_eer": eer(target, nontarget + spoof),
        "sv_eer": eer(target, nontarget),
        "spf_eer": eer(target, spoof),
    }
    assert trial_metrics(curve_of(classes), COST_MODELS[costs], threshold=1) == pytest.approx(expected)


@given(THREE_CLASSES, st.randoms())
def test_metrics_ignore_row_order_and_monotone_rescaling(classes, random):
    scores, labels = scores_and_labels(classes)
    order = random.sample(range(len(scores)), len(scores))
    shuffled = Curve.of(np.exp(scores[order]) - 40, labels[order])
    assert trial_metrics(shuffled, DEFAULT_COSTS) == trial_metrics(curve_of(classes), DEFAULT_COSTS)


def test_constant_scores_have_an_eer_of_a_half():
    assert trial_metrics(curve_of(([1] * 3, [1] * 5, [1])), DEFAULT_COSTS)["sasv_eer"] == 0.5


def test_a_cost_models_derived_values():
    costs = cost_model("0.5,0.2,0.3,4,3,4")
    assert costs.weights == pytest.approx((2, 0.6, 1.2))
    assert costs.spoof_share == pytest.approx(2 / 3)
    assert costs.bayes_threshold == pytest.approx(math.log(0.9))


def test_track_1_counts_each_utterance_once():
    labels = np.array([0, 1, 1, 1, 2, 2])
    cm = np.array([3.0, 3, 3, -1, 0, -4])
    scored = Scored(labels, cm, cm=cm, utterances=np.array([0, 0, 0, 1, 2, 3]))
    figures = measure(scored, DEFAULT_COSTS, ["eer", "dcf", "cllr"]).figures
    bits = [math.log2(1 + math.exp(score)) for score in (-3, 1, 0, -4)]
    assert [figures[key] for key in ("cm_eer", "min_dcf", "act_dcf")] == pytest.approx([0.5, 0.5, 1.45])
    assert figures["cllr"] == pytest.approx(sum(bits) / 4)


def test_the_actual_dcf_accepts_a_score_that_equals_the_threshold():
    cm = np.array([TRACK_1_COSTS.bayes_threshold, -5])
    scored = Scored(np.array([0, 2]), cm, are_trials=False, cm=cm)
    assert measure(scored, DEFAULT_COSTS, ["dcf"]).figures["act_dcf"] == 0


def test_the_tandem_metrics_say_what_they_lack():
    labels, scores = np.array([0, 1, 2]), np.array([2.0, 1, 0])
    without_asv = measure(Scored(labels, scores, cm=scores), DEFAULT_COSTS, ["tdcf", "teer"])
    assert without_asv.figures["min_tdcf"] > 0
    assert without_asv.unavailable["teer"] == "ASV scores (--asv)"
    assert "threshold" in without_asv.unavailable["act_adcf"]
    without_targets = Scored(labels[1:], scores[1:], cm=scores[1:])
    assert measure(without_targets, DEFAULT_COSTS, ["tdcf"]).figures["min_tdcf"] > 0


@pytest.mark.parametrize(
    ("means", "looks_reversed"),
    [
        ((0, 3, 3), True),
        ((0, 0, 3), True),  # a reversed CM
        ((0, 3, 0), True),  # a reversed ASV system
        ((3, 0, 6), False),  # an ASV system that spoofs fool
        ((0, 0, 0), False),
        ((3, 0, 0), False),
    ],
)
def test_which_scores_look_reversed(means, looks_reversed):
    labels = np.repeat([0, 1, 2], 300)
    scores = np.random.default_rng(0).normal(np.array(means)[labels])
    assert measure(Scored(labels, scores), DEFAULT_COSTS).reversed == (["scores"] if looks_reversed else [])


def test_a_metric_is_named_by_its_group_or_by_any_of_its_figures():
    assert chosen_metrics(["min-a-DCF,SV_EER", "eer"]) == ["adcf", "eer"]
    with pytest.raises(SasvkitError, match="unknown metric 'auc'"):
        chosen_metrics(["auc"])
