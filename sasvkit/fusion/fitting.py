"""From each branch's dev scores to a fitted fusion: judge the branches, weigh them, then fit the rule."""

from dataclasses import dataclass, field

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import Ensemble, WantedRates
from sasvkit.fusion.ensemble import Scale, fit_ensemble
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs, lack_of_dev
from sasvkit.fusion.rules import DevScores, rule_named
from sasvkit.fusion.strict import StrictFit
from sasvkit.metrics.chance import HOW_TO_NEGATE, Skill, skill
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve


@dataclass
class Weighing:
    """What dev says about the branches, whatever the rule: each one's EER, and each task's ensemble."""

    eers: dict[str, float] = field(default_factory=dict)
    ensembles: dict[str, Ensemble] = field(default_factory=dict)


def branch_curves(inputs: Inputs, task: str, method: str) -> dict[str, Curve]:
    """The curve of each "asv" or "cm" branch on that task's two classes; none if the list lacks one of them."""
    if inputs.trials.labels is None or (task == "cm" and not inputs.cm):
        return {}
    scores, is_positive = inputs.two_classes(task, method)
    if is_positive.all() or not is_positive.any():
        return {}
    return {name: Curve.of_two_classes(own[is_positive], own[~is_positive]) for name, own in scores.items()}


def reversed_message(name: str, task: str, curve: Curve, inputs: Inputs) -> str:
    wrong_class = "spoof" if task == "cm" else "another speaker"
    return (
        f"the scores of {name} look reversed: on {inputs.trials.path}, higher means {wrong_class} "
        f"(EER {curve.equal_error()[0]:.1%}); {HOW_TO_NEGATE}."
    )


def _useful_branches(curves: dict[str, Curve], task: str, dev: Inputs) -> list[str]:
    """Those that are better than chance. A task that has none is refused."""
    skills = {name: skill(curve) for name, curve in curves.items()}
    useful = [name for name in curves if skills[name] is Skill.BETTER_THAN_CHANCE]
    for name in curves:
        if skills[name] is Skill.REVERSED:
            message = reversed_message(name, task, curves[name], dev)
            if not useful:
                raise SasvkitError(message)
            log(f"Weight 0, since {message}")
    if not useful:
        eers = ", ".join(f"{name} {curve.equal_error()[0]:.1%}" for name, curve in curves.items())
        raise SasvkitError(
            f"the {task.upper()} scores are no better than chance on {dev.trials.path} (EER: {eers}); "
            "use a model that suits this audio, or a larger dev list, and check the labels."
        )
    return useful


def weigh_branches(dev: Inputs, method: str, normalised: bool) -> Weighing:
    weighing = Weighing()
    scales: dict[str, Scale] = {"asv": "any" if normalised else "cosine", "cm": "logit"}
    for task, scale in scales.items():
        curves = branch_curves(dev, task, method)
        if not curves:
            continue
        weighing.eers |= {name: curve.equal_error()[0] for name, curve in curves.items()}
        useful = _useful_branches(curves, task, dev)
        if len(curves) > 1:
            scores, is_positive = dev.two_classes(task, method)
            ensemble = fit_ensemble({name: scores[name] for name in useful}, is_positive, scale)
            ensemble.weights = {name: ensemble.weights.get(name, 0.0) for name in curves}
            weighing.ensembles[task] = ensemble
    return weighing


def fit_rule(
    method: str, dev: Inputs | None, costs: CostModel, normalised: bool = False, weighing: Weighing | None = None
) -> Fusion:
    """A fusion without the point `strict`.

    Where dev is missing or lacks a class, a rule without parameters still works, but has no thresholds.
    """
    lack = lack_of_dev(dev, method)
    if rule_named(method).fit and lack:
        raise SasvkitError(
            f"{method} is fitted on dev, but {lack}; score data/dev/trials first, "
            "or give --dev-asv, --dev-cm and --dev-key."
        )
    fusion = Fusion.unfitted(method, costs, normalised)
    if dev is None:
        return fusion
    weighing = weighing or weigh_branches(dev, method, normalised)
    fusion.ensembles = weighing.ensembles
    if not lack:
        asv, cm = fusion.joined(dev)
        fusion = Fusion.fit(method, DevScores(asv, cm, dev.labels), costs, normalised)
        fusion.ensembles = weighing.ensembles
    fusion.dev.eers = weighing.eers
    return fusion


def fit_fusion(
    method: str, dev: Inputs | None, costs: CostModel, normalised: bool = False, rates: WantedRates | None = None
) -> Fusion:
    """The rule with all its operating points, as far as dev allows."""
    fusion = fit_rule(method, dev, costs, normalised)
    fusion.rates = rates or WantedRates()
    if dev and fusion.operating_points:
        StrictFit(fusion, dev).add_to_fusion()
    return fusion
