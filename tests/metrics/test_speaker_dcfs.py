"""The minDCF of lists without spoofs, such as VoxCeleb's."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from sasvkit.metrics.measure import speaker_dcfs
from tests.metrics.definitions import CLASS_SCORES, THRESHOLDS, accepted, curve_of
from tests.support import run, write

PRIORS = {"min_dcf_p01": Fraction(1, 100), "min_dcf_p05": Fraction(5, 100)}


def min_dcf(targets, nontargets, prior, thresholds):
    """NIST's definition, with unit costs."""
    costs = [prior * (1 - accepted(targets, at)) + (1 - prior) * accepted(nontargets, at) for at in thresholds]
    return float(min(costs) / min(prior, 1 - prior))


@given(CLASS_SCORES, CLASS_SCORES)
def test_against_the_definition(targets, nontargets):
    expected = {key: min_dcf(targets, nontargets, prior, THRESHOLDS) for key, prior in PRIORS.items()}
    assert speaker_dcfs(curve_of((targets, nontargets, []))) == pytest.approx(expected)


def test_evaluate_reports_both_for_a_voxceleb_list():
    rng = np.random.default_rng(0)
    targets, nontargets = rng.normal(2.5, 1, 200).round(1).tolist(), rng.normal(0, 1, 400).round(1).tolist()
    pairs = [f"id{number % 9}/video/{number}.wav id{number % 7}/other/{number}.wav" for number in range(600)]
    write("veri_test2.txt", *(f"{int(number < 200)} {pair}" for number, pair in enumerate(pairs)))
    write("scores.txt", *(f"{score} {pair}" for score, pair in zip(targets + nontargets, pairs)))
    expected = {key: min_dcf(targets, nontargets, prior, {*targets, *nontargets}) for key, prior in PRIORS.items()}
    assert expected["min_dcf_p01"] > expected["min_dcf_p05"]

    command = "evaluate --scores scores.txt --key veri_test2.txt"
    found = run(command, "--json --bootstrap 20").json
    assert {key: found[key] for key in PRIORS} == pytest.approx(expected)
    assert set(PRIORS) <= set(found["intervals"])
    for options in ("", "--metric mindcf"):
        shown = run(command, options).out
        assert "minDCF(0.01)" in shown and all(f"{value:.4f}" in shown for value in expected.values())


def test_a_list_with_spoofs_has_a_dcf_instead():
    write("scores.txt", "a b 0.9 target", "a c 0.1 nontarget", "a d 0.2 spoof")
    assert "minDCF(" not in run("evaluate --scores scores.txt").out
