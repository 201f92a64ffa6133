from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sasvkit.metrics.bootstrap import trial_intervals
from sasvkit.metrics.costs import COST_MODELS, DEFAULT_COSTS
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.measure import trial_metrics
from sasvkit.metrics.scored import Scored
from sasvkit.metrics.tandem import ASVSPOOF5_RATES, min_tdcf, teer

CLASSES = st.tuples(*[st.lists(st.integers(-6, 6), min_size=1, max_size=12)] * 3)  # few values, so many ties
THRESHOLDS = range(-7, 7)


def passed(scores, threshold):
    return Fraction(sum(score > threshold for score in scores), len(scores))


def slow_eer(wanted, unwanted):
    pairs = [(1 - passed(wanted, t), passed(unwanted, t)) for t in THRESHOLDS]
    return float(sum(min(pairs, key=lambda pair: abs(pair[0] - pair[1]))) / 2)


def slow_adcf(classes, threshold, weights):
    rates = [1 - passed(classes[0], threshold), *(passed(scores, threshold) for scores in classes[1:])]
    return sum(weight * rate for weight, rate in zip(weights, rates)) / min(weights[0], weights[1] + weights[2])


def flat(classes):
    return np.concatenate(classes).astype(float), np.repeat([0, 1, 2], list(map(len, classes)))


@given(CLASSES, st.sampled_from([("asvspoof5", (0.9405, 0.095, 0.5)), ("adcf2024", (0.9, 0.5, 1))]))
def test_metrics_follow_their_definitions_with_ties(classes, costs):
    target, nontarget, spoof = classes
    assert trial_metrics(Curve.of(*flat(classes)), COST_MODELS[costs[0]], 1) == pytest.approx(
        {
            "min_adcf": min(slow_adcf(classes, t, costs[1]) for t in THRESHOLDS),
            "act_adcf": slow_adcf(classes, 1, costs[1]),
            "sasv_eer": slow_eer(target, nontarget + spoof),
            "sv_eer": slow_eer(target, nontarget),
            "spf_eer": slow_eer(target, spoof),
        }
    )


@given(CLASSES, st.randoms())
def test_metrics_ignore_row_order_and_monotone_rescaling(classes, random):
    scores, labels = flat(classes)
    order = random.sample(range(len(scores)), len(scores))
    shuffled = Curve.of(np.exp(scores[order]) - 40, labels[order])
    assert trial_metrics(shuffled, DEFAULT_COSTS) == trial_metrics(Curve.of(scores, labels), DEFAULT_COSTS)


@given(CLASSES)
def test_min_tdcf_follows_its_definition(classes):
    miss, nontarget, spoof = ASVSPOOF5_RATES.miss, ASVSPOOF5_RATES.nontarget, ASVSPOOF5_RATES.spoof

    def cost(genuine, spoofed):
        return 0.9405 * (1 - genuine * (1 - miss)) + 0.095 * genuine * nontarget + 0.5 * spoofed * spoof

    best = min(cost(passed(classes[0] + classes[1], t), passed(classes[2], t)) for t in THRESHOLDS)
    assert min_tdcf(Curve.of(*flat(classes)), DEFAULT_COSTS, ASVSPOOF5_RATES) == pytest.approx(
        best / min(cost(1, 1), cost(0, 0))
    )


def test_teer_agrees_with_a_search_of_all_threshold_pairs():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 2], 400)
    asv, cm = rng.normal(np.array([2, 0, 1.5])[labels]), rng.normal(np.array([2, 2, 0])[labels])
    by_asv = [(asv[labels == label, None] > asv).mean(0)[:, None] for label in range(3)]
    genuine, spoofed = ((cm[rows, None] > cm).mean(0) for rows in (labels < 2, labels == 2))
    rates = np.reshape([1 - by_asv[0] * genuine, by_asv[1] * genuine, by_asv[2] * spoofed], (3, -1))
    expected = rates[:, np.ptp(rates, axis=0).argmin()].mean()
    assert teer(Curve.of(asv, labels), Curve.of(cm, labels)) == pytest.approx(expected, abs=1e-3)


def test_constant_scores_have_an_eer_of_a_half():
    assert trial_metrics(Curve.of(*flat(([1] * 3, [1] * 5, [1]))), DEFAULT_COSTS)["sasv_eer"] == 0.5


def test_intervals_are_those_of_resampling_whole_speakers():
    rng, speakers, labels = np.random.default_rng(1), np.arange(900) % 20, np.repeat([0, 1, 2], 300)
    scores = rng.normal((labels == 0) * rng.normal(2, 1, 20)[speakers])
    found = trial_intervals(Scored(labels, scores), speakers, DEFAULT_COSTS, 1000)
    drawn = []
    for _ in range(1000):
        rows = np.concatenate([np.flatnonzero(speakers == speaker) for speaker in rng.integers(20, size=20)])
        drawn.append(trial_metrics(Curve.of(scores[rows], labels[rows]), DEFAULT_COSTS)["min_adcf"])
    assert found["min_adcf"] == pytest.approx(np.percentile(drawn, [2.5, 97.5]), abs=0.03)
