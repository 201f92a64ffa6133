import numpy as np
import pytest

from sasvkit.metrics.bootstrap import cm_draws, intervals_of, trial_draws
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.measure import trial_metrics
from sasvkit.metrics.scored import Scored

SPEAKERS = np.arange(900) % 20
LABELS = np.repeat([0, 1, 2], 300)
RNG = np.random.default_rng(1)
SCORES = RNG.normal((LABELS == 0) * RNG.normal(2, 1, 20)[SPEAKERS])  # some speakers are much easier than others


def trial_intervals(*arguments):
    return intervals_of(trial_draws(*arguments))


def test_intervals_are_those_of_resampling_whole_speakers():
    rng, drawn = np.random.default_rng(0), []
    for _ in range(200):
        rows = np.concatenate([np.flatnonzero(speaker == SPEAKERS) for speaker in rng.integers(20, size=20)])
        drawn.append(trial_metrics(Curve.of(SCORES[rows], LABELS[rows]), DEFAULT_COSTS)["min_adcf"])
    found = trial_intervals(Scored(LABELS, SCORES), SPEAKERS, DEFAULT_COSTS, 200)
    assert found["min_adcf"] == pytest.approx(np.percentile(drawn, [2.5, 97.5]))


@pytest.mark.parametrize("counts", [(60, 9000, 9000), (9000, 9000, 9000)])
def test_past_2000_scores_in_a_class_the_draws_stay_close_to_the_exact_figures(counts):
    """Both speakers have the same scores, so every draw should give the figures of the whole list."""
    labels = np.repeat([0, 1, 2], counts)
    scores = np.random.default_rng(0).normal(2.0 * (labels == 0))
    twice = Scored(np.tile(labels, 2), np.tile(scores, 2))
    found = trial_intervals(twice, np.repeat([0, 1], len(labels)), DEFAULT_COSTS, 3)
    exact = trial_metrics(Curve.of(scores, labels), DEFAULT_COSTS)["min_adcf"]
    tolerance = 1e-9 if counts[0] <= 2000 else 1e-3  # the cost is lowest just below a target's score
    assert found["min_adcf"] == pytest.approx([exact, exact], abs=tolerance)


def test_an_utterance_is_drawn_with_its_own_speaker_and_not_with_those_who_claim_it():
    own = np.flatnonzero(LABELS != 1)
    expected = trial_intervals(Scored(LABELS[own], SCORES[own]), SPEAKERS[own], DEFAULT_COSTS, 50)["spf_eer"]
    utterances = np.concatenate([np.arange(300), own])  # speaker 0 first claims every bona fide utterance
    labels = np.concatenate([np.ones(300, int), LABELS[own]])
    speakers = np.concatenate([np.zeros(300, int), SPEAKERS[own]])
    scored = Scored(labels, SCORES[utterances], cm=SCORES[utterances], utterances=utterances)
    assert intervals_of(cm_draws(scored, speakers, DEFAULT_COSTS, 50)) == {"cm_eer": expected}


def test_one_speaker_gives_no_interval():
    assert trial_intervals(Scored(LABELS, SCORES), np.zeros(900, int), DEFAULT_COSTS, 10) == {}
