"""All rules side by side. Dev alone chooses among them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.fitting import fit_rule, weigh_branches
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.rules import DEFAULT_METHOD, RULES
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.measure import Measurement, measure
from sasvkit.metrics.scored import Scored


@dataclass
class Comparison:
    """`rules` has each method's results by set, and `refused` says why each other method cannot take these scores."""

    costs: CostModel
    dev: str
    rules: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)

    @property
    def dev_choice(self) -> str:
        return min(self.rules, key=lambda method: self.rules[method][self.dev].figures["min_adcf"] or 0.0)


def _measure(fusion: Fusion, inputs: Inputs) -> Measurement:
    fused = fusion.apply(*fusion.joined(inputs))
    return measure(Scored(inputs.labels, fused), fusion.costs, threshold=fusion.actual_threshold(fusion.costs))


def compare_rules(sets: Mapping[str, Inputs], dev: str, costs: CostModel, normalised: bool = False) -> Comparison:
    """Fit each rule on the set `dev`, and measure it on all `sets`. They must have labels."""
    comparison = Comparison(costs, dev)
    weighing = weigh_branches(sets[dev], DEFAULT_METHOD, normalised)
    for method in RULES:
        try:
            fusion = fit_rule(method, sets[dev], costs, normalised, weighing)
            comparison.rules[method] = {name: _measure(fusion, inputs) for name, inputs in sets.items()}
        except SasvkitError as error:
            comparison.refused[method] = str(error)
    return comparison
