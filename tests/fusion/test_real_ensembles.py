"""Ensembles on ASVspoof 2019 LA: real ECAPA-TDNN and AASIST scores, each joined with a simulated second system.

With `pytest -s`, this prints the table of docs/fusion.md.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.fitting import fit_fusion, fit_rule, weigh_branches
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.rules import RULES
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.trials import Trials
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.metrics.curve import Curve
from tests.support import SHARED, needs_shared

pytestmark = needs_shared

# Each second system: its task, whether it is helpful, and its scores. Those are made from the real system's scores,
# from standard normal noise, and from `right`, which is 1 where the right decision is to accept and elsewhere 0.
SECOND_SYSTEMS = {
    "CM: noise": ("cm", False, lambda real, noise, right: 10 * noise),
    "CM: AASIST plus noise": ("cm", False, lambda real, noise, right: real + 10 * noise),
    "CM: AASIST reversed": ("cm", False, lambda real, noise, right: -real),
    "CM: a constant": ("cm", False, lambda real, noise, right: np.full(len(real), 20.0)),
    "CM: independent, 5% EER": ("cm", True, lambda real, noise, right: 3.3 * (3.3 * (right - 0.5) + noise)),
    "ASV: noise": ("asv", False, lambda real, noise, right: (0.3 * noise).clip(-1, 1)),
    "ASV: independent, 5% EER": ("asv", True, lambda real, noise, right: 0.1 * (3.3 * right + noise)),
}


@pytest.fixture(scope="module")
def sets():
    inputs = {}
    for name in ("dev", "eval"):
        table = pd.read_csv(SHARED / "la19-scores" / f"{name}.tsv.gz", sep="\t")
        labels = table.label.map({"target": 0, "nontarget": 1, "spoof": 2}).to_numpy()
        trials = Trials(Path(name), strings(table.spk.tolist()), strings(table.utt.tolist()), labels, {})
        inputs[name] = Inputs(trials, {"asv": table.asv_score.to_numpy()}, {"cm": table.cm_score.to_numpy()})
    return inputs


def with_second(inputs, system, rng):
    task, _, make = SECOND_SYSTEMS[system]
    noise = rng.normal(size=len(inputs.labels))
    if task == "cm":
        noise = noise[inputs.trials.test.dictionary_encode().indices]  # one score for each utterance
        right = inputs.labels != 2
    else:
        right = inputs.labels != 1  # spoofs fool it
    scores = {"asv": dict(inputs.asv), "cm": dict(inputs.cm)}
    scores[task]["second"] = make(scores[task][task], noise, right)
    return Inputs(inputs.trials, **scores)


def min_adcf(fusion, inputs):
    return Curve.of(fusion.apply(*fusion.joined(inputs)), inputs.labels).adcf(DEFAULT_COSTS).min()


@pytest.fixture(scope="module")
def alone(sets):
    return {method: min_adcf(fit_fusion(method, sets["dev"], DEFAULT_COSTS), sets["eval"]) for method in RULES}


@pytest.mark.parametrize("system", SECOND_SYSTEMS)
def test_a_useless_system_costs_nothing_and_a_helpful_one_helps(sets, alone, system):
    rng = np.random.default_rng(0)
    dev, test = (with_second(inputs, system, rng) for inputs in sets.values())
    weighing = weigh_branches(dev, "llr", normalised=False)
    joined = {method: min_adcf(fit_rule(method, dev, DEFAULT_COSTS, weighing=weighing), test) for method in RULES}

    means = Fusion.unfitted("product", DEFAULT_COSTS)
    print(f"\n{system}: plain mean and product {min_adcf(means, test):.4f}")
    print(*(f"{method} {alone[method]:.4f} -> {joined[method]:.4f}" for method in RULES), sep=", ")
    is_helpful = SECOND_SYSTEMS[system][1]
    for method in RULES:
        assert joined[method] < alone[method] + (0 if is_helpful else 0.003), method
