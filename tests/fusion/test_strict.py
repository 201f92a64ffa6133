"""The point `strict`, on made-up speakers whose true error rates are known."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from sasvkit.base.records import WantedRates
from sasvkit.fusion.confidence import upper_count
from sasvkit.fusion.fitting import fit_fusion
from sasvkit.fusion.gate import gate_rejecting, tail_spread
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.speakers import trial_speakers
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.trials import Trials
from sasvkit.metrics.costs import DEFAULT_COSTS
from tests.support import write

SPEAKER_SPREAD, PAIR_SPREAD, TRIAL_SPREAD = 0.025, 0.05, 0.05
NONTARGETS = stats.norm(0.2, np.sqrt(2 * SPEAKER_SPREAD**2 + PAIR_SPREAD**2 + TRIAL_SPREAD**2))
TARGETS = stats.norm(0.7, 0.1)
GENUINE = stats.norm(8, 1.5)


def dev_set(speakers, seed, spoof_mean=-8.0):
    """Each speaker has 10 genuine and 10 spoofed utterances, and is claimed in 20 + 120 + 30 trials."""
    rng = np.random.default_rng(seed)
    labels = np.tile(np.repeat([0, 1, 2], [20, 120, 30]), speakers)
    claimed = np.repeat(np.arange(speakers), 170)
    voices = np.where(labels == 1, (claimed + rng.integers(1, speakers, len(labels))) % speakers, claimed)
    takes = np.arange(len(labels)) % 10 + 10 * (labels == 2)
    own, pair = rng.normal(0, SPEAKER_SPREAD, speakers), rng.normal(0, PAIR_SPREAD, (speakers, speakers))
    likeness = own[claimed] + own[voices] + pair[np.minimum(claimed, voices), np.maximum(claimed, voices)]
    nontarget = rng.normal(NONTARGETS.mean() + likeness, TRIAL_SPREAD)
    asv = np.where(labels == 1, nontarget, TARGETS.rvs(len(labels), rng)).clip(-1, 1)
    cm = np.hstack([GENUINE.rvs((speakers, 10), rng), rng.normal(spoof_mean, 2, (speakers, 10))])[voices, takes]
    enrol = strings([f"s{speaker}" for speaker in claimed])
    test = strings([f"s{voice}-{take}" for voice, take in zip(voices, takes)])
    return Inputs(Trials(Path("dev"), enrol, test, labels, {}), {"asv": asv}, {"cm": cm})


def strict(dev, **rates):
    return fit_fusion("product", dev, DEFAULT_COSTS, rates=WantedRates(**rates)).operating_points["strict"]


def test_a_saturated_cm_does_not_fail_new_speakers_by_a_hair():
    dev = dev_set(12, seed=0)
    saturated = np.where(dev.labels == 2, -20, 20) + 0.01 * dev.cm["cm"]
    point = strict(Inputs(dev.trials, dev.asv, {"cm": saturated}))
    assert point.cm_gate == pytest.approx(20 - 40 / 20, abs=0.2) and point.genuine_rejected == 0


def test_the_bound_on_a_count_is_poissons():
    counts = np.array([0, 1, 2, 10, 1000])
    assert upper_count(counts) == pytest.approx(stats.chi2.ppf(0.95, 2 * counts + 2) / 2, rel=0.005)


@pytest.mark.parametrize(("speakers", "can_vouch"), [(12, False), (60, True)])
def test_the_promise_holds_for_new_speakers_and_most_targets_pass(speakers, can_vouch):
    points = [strict(dev_set(speakers, seed)) for seed in range(40)]
    true_rates = NONTARGETS.sf([point.asv_threshold for point in points])
    bounds = np.array([point.nontarget_promise.bound for point in points])
    assert np.mean(true_rates > bounds) <= 0.05 and np.mean(true_rates > 0.01) <= 0.1
    assert ((bounds <= 0.01) == can_vouch).all()
    assert all((point.nontarget_promise.speakers_needed is None) == can_vouch for point in points)
    assert np.mean([TARGETS.sf(point.asv_threshold) * GENUINE.sf(point.cm_gate) for point in points]) > 0.9


def test_the_data_that_a_small_dev_asks_for_is_about_enough():
    promise = strict(dev_set(12, 0)).nontarget_promise
    assert promise.speakers == 12 and promise.speakers_needed >= 25
    assert promise.trials_needed == pytest.approx(120 * promise.speakers_needed, abs=120)
    assert strict(dev_set(promise.speakers_needed, 1)).nontarget_promise.bound < 0.015


def test_repeating_the_trials_proves_nothing_more():
    dev = dev_set(30, 0)
    rows = np.tile(np.arange(len(dev.labels)), 10)
    repeated = Inputs(dev.trials.take(rows), {"asv": dev.asv["asv"][rows]}, {"cm": dev.cm["cm"][rows]})
    once, often = (strict(each, nontarget=0.001).nontarget_promise.bound for each in (dev, repeated))
    assert often > 0.005 and often == pytest.approx(once, rel=0.3)


def test_a_rate_too_small_to_count_is_reached_by_the_tail():
    thresholds = [strict(dev_set(12, seed), nontarget=0.001).asv_threshold for seed in range(20)]
    assert np.mean(NONTARGETS.sf(thresholds) > 0.001) <= 0.15 and np.median(TARGETS.sf(thresholds)) > 0.9


def test_the_gate_follows_genuine_speech_unless_spoofs_need_more():
    easy = strict(dev_set(100, 0), genuine=0.05)
    assert easy.cm_gate == pytest.approx(GENUINE.ppf(0.05), abs=0.3) and easy.genuine_rejected <= 0.05
    hard = strict(dev_set(100, 0, spoof_mean=3.0), genuine=0.05)
    assert stats.norm(3, 2).sf(hard.cm_gate) < 0.01 and hard.genuine_rejected > 0.2


@pytest.mark.parametrize("count", [20, 120, 2000])
def test_the_gate_rejects_its_share_of_new_speech(count):
    draws = -1.7 * np.random.default_rng(0).exponential(size=(300, count))
    rejected = np.exp(np.array([gate_rejecting(genuine, 0.03) for genuine in draws]) / 1.7)
    assert 0.025 < rejected.mean() < 0.033
    assert np.mean([tail_spread(genuine) for genuine in draws]) == pytest.approx(1.7, rel=0.05)


def test_a_broken_recording_does_not_set_the_spread_and_tied_scores_pass():
    genuine = -np.random.default_rng(0).exponential(size=120)
    assert tail_spread(np.append(genuine, -1000)) < 1.5 * tail_spread(genuine)
    assert gate_rejecting(np.full(120, 7.0), 0.03) < 7


def test_ids_are_one_speaker_if_target_trials_or_utt2spk_link_them():
    enrol, test = strings(["a1", "a3", "b1", "a1", "b1"]), strings(["a2", "a2", "a2", "b2", "c1"])
    trials = Trials(Path("dev"), enrol, test, np.array([0, 0, 1, 1, 1]), {})
    claimed, voices = trial_speakers(trials)
    assert claimed[0] == claimed[1] == voices[2] and len({claimed[0], claimed[2], voices[3], voices[4]}) == 4
    claimed, voices = trial_speakers(trials, [write("utt2spk", "b1 bob", "b2 bob", "c1 cy")])
    assert claimed[2] == voices[3] != voices[4]
