import numpy as np
import pytest

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitting import fit_fusion
from sasvkit.fusion.rules import RULES
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.metrics.curve import Curve
from tests.made_scores import made_set

EVAL = made_set("eval", (3000, 3000, 3000))
SIZES = {"large": (500, 500, 500), "small": (40, 40, 40)}
USELESS = {
    "noise": lambda made, good: made.noise(),
    "loud noise": lambda made, good: 1e6 * made.noise() + 1e7,
    "faint noise": lambda made, good: 1e-6 * made.noise(),
    "a constant": lambda made, good: np.full(len(good), 7.0),
    "reversed": lambda made, good: -good,
}


def pair(made, task, second):
    """The set's scores with a second branch for one task."""
    good = getattr(made, task)
    return made.inputs(**{task: {"first": good, "second": second(made, good)}})


def fused(method, dev, inputs):
    fusion = fit_fusion(method, dev, DEFAULT_COSTS)
    return fusion.apply(*fusion.joined(inputs))


def min_adcf(scores):
    return Curve.of(scores, EVAL.labels).adcf(DEFAULT_COSTS).min()


@pytest.mark.parametrize("task", ["asv", "cm"])
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("useless", USELESS)
def test_a_useless_branch_changes_no_score_under_any_rule(task, size, useless):
    dev = made_set("dev", SIZES[size], seed=1)
    for method in RULES:
        both = fused(method, pair(dev, task, USELESS[useless]), pair(EVAL, task, USELESS[useless]))
        np.testing.assert_array_equal(both, fused(method, dev.inputs(), EVAL.inputs()))


@pytest.mark.parametrize("task", ["asv", "cm"])
@pytest.mark.parametrize("noise", [0, 1e-7, 1, 3])
def test_a_copy_of_the_good_branch_costs_nothing_however_noisy(task, noise):
    def copy(made, good):
        return 50 * (good + noise * good.std() * made.noise()) + 9

    for seed in range(5):
        dev = made_set("dev", seed=seed)
        both = fused("llr", pair(dev, task, copy), pair(EVAL, task, copy))
        assert min_adcf(both) < min_adcf(fused("llr", dev.inputs(), EVAL.inputs())) + 0.003


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1000, 0), (0.01, 50)])
def test_an_independent_cm_helps_under_every_rule_whatever_its_scale(size, gain, offset):
    def helpful(made, good):
        return gain * made.new_cm() + offset

    dev = made_set("dev", SIZES[size])
    for method in RULES:
        both = fused(method, pair(dev, "cm", helpful), pair(EVAL, "cm", helpful))
        assert min_adcf(both) < min_adcf(fused(method, dev.inputs(), EVAL.inputs())) - 0.03, method


@pytest.mark.parametrize("gain", [1, 40])
def test_joined_asv_scores_are_better_and_are_still_cosines(gain):
    def helpful(made, good):
        return gain * made.new_asv(spread=0.07)

    fusion = fit_fusion("product", pair(made_set("dev"), "asv", helpful), DEFAULT_COSTS)
    joined, _ = fusion.joined(pair(EVAL, "asv", helpful))
    targets = joined[EVAL.labels == 0]
    assert [targets.mean(), joined[EVAL.labels == 1].mean()] == pytest.approx([0.6, 0.1], abs=0.02)
    assert targets.std() == pytest.approx((0.1**-2 + 0.07**-2) ** -0.5, rel=0.1)  # of the best weighted mean
    extremes = {"first": np.array([-1.0, 1]), "second": np.array([-9.0, 9]) * gain}
    assert fusion.join("asv", extremes).tolist() == [-1, 1]


def test_joined_cosines_have_the_scale_of_the_better_branch():
    dev = made_set("dev")
    inputs = dev.inputs({"weak": 0.7 + dev.new_asv(spread=0.2) / 10, "strong": dev.asv})
    fusion = fit_fusion("product", inputs, DEFAULT_COSTS)
    joined, _ = fusion.joined(inputs)
    assert fusion.ensembles["asv"].weights["weak"] > 0
    for label in (0, 1):
        assert joined[dev.labels == label].mean() == pytest.approx(dev.asv[dev.labels == label].mean())


def test_as_normalised_scores_are_not_clipped():
    dev = pair(made_set("dev"), "asv", lambda made, good: made.new_asv())
    fusion = fit_fusion("llr", dev, DEFAULT_COSTS, normalised=True)
    assert fusion.join("asv", {"first": np.array([5.0]), "second": np.array([5.0])}) == pytest.approx([5], abs=0.2)


def test_two_cms_that_are_both_faultless_on_dev_both_count():
    dev = made_set("dev", (60, 60, 108))
    inputs = dev.inputs(cm={"first": dev.new_cm(0.7), "second": dev.new_cm(0.7)})
    fusion = fit_fusion("product", inputs, DEFAULT_COSTS)
    assert fusion.dev.eers["first"] == fusion.dev.eers["second"] == 0
    assert list(fusion.ensembles["cm"].weights.values()) == pytest.approx([0.5, 0.5], abs=0.15)


def test_a_noisy_copy_seldom_gets_a_weight():
    weights = []
    for seed in range(40):
        dev = pair(made_set("dev", (100, 100, 200), seed), "cm", lambda made, good: 9 * good + 27 * made.noise())
        weights.append(fit_fusion("sum", dev, DEFAULT_COSTS).ensembles["cm"].weights["second"])
    assert np.count_nonzero(weights) <= 4


def test_a_weak_branch_counts_beside_two_that_are_hard_to_tell_apart():
    dev = made_set("dev")
    twins = {"first": dev.cm + 0.4 * dev.noise(), "twin": dev.cm + 0.4 * dev.noise()}
    fusion = fit_fusion("sum", dev.inputs(cm={**twins, "weak": dev.new_cm(spread=5)}), DEFAULT_COSTS)
    assert fusion.ensembles["cm"].weights["weak"] > 0


def test_a_cms_evidence_counts_each_utterance_once():
    dev = made_set("dev", (20, 20, 20))
    weak = dev.inputs(cm={"cm": np.arange(60) % 10 + 1.0 * (dev.labels != 2)})
    repeated = np.tile(np.arange(60), 50)
    weak.trials = weak.trials.take(repeated)
    weak.asv, weak.cm = {"asv": weak.asv["asv"][repeated]}, {"cm": weak.cm["cm"][repeated]}
    with pytest.raises(SasvkitError, match="CM scores are no better than chance"):
        fit_fusion("product", weak, DEFAULT_COSTS)


@pytest.mark.parametrize("task", ["asv", "cm"])
def test_a_task_whose_branches_are_all_useless_is_refused(task):
    dev = made_set("dev")
    inputs = dev.inputs(**{task: {"first": dev.noise() / 9, "second": np.zeros(1500)}})
    with pytest.raises(SasvkitError, match=rf"{task.upper()} scores are no better than chance .* second 50\.0%"):
        fit_fusion("product", inputs, DEFAULT_COSTS)


def test_integrated_branches_are_judged_against_nontargets_and_spoofs():
    dev = made_set("dev")
    branches = {"speaker": dev.asv, "spoof": dev.cm}
    weights = fit_fusion("none", dev.inputs(branches, {}), DEFAULT_COSTS).ensembles["asv"].weights
    assert min(weights.values()) > 0
    assert fit_fusion("asv-only", dev.inputs(branches, {}), DEFAULT_COSTS).ensembles["asv"].weights["spoof"] == 0
