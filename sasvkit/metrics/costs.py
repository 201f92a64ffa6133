"""The priors and costs behind a-DCF."""

import math
from dataclasses import astuple, dataclass

from sasvkit.base.errors import SasvkitError


@dataclass(frozen=True)
class CostModel:
    name: str
    target_prior: float
    nontarget_prior: float
    spoof_prior: float
    miss_cost: float
    nontarget_cost: float
    spoof_cost: float

    @property
    def weights(self) -> tuple[float, float, float]:
        """What the miss rate, the non-target and the spoof false-accept rates each cost."""
        priors, costs = astuple(self)[1:4], astuple(self)[4:]
        return priors[0] * costs[0], priors[1] * costs[1], priors[2] * costs[2]

    @property
    def default_cost(self) -> float:
        """The cheaper of rejecting all and accepting all."""
        return min(self.weights[0], sum(self.weights[1:]))

    @property
    def spoof_share(self) -> float:
        """Of the cost of accepting all, the part that spoofs cause."""
        return self.weights[2] / sum(self.weights[1:])

    @property
    def bayes_threshold(self) -> float:
        """Where to cut a log-likelihood ratio."""
        return math.log(sum(self.weights[1:]) / self.weights[0])


COST_MODELS = {
    "asvspoof5": CostModel("asvspoof5", 0.9405, 0.0095, 0.05, 1, 10, 10),
    "adcf2024": CostModel("adcf2024", 0.9, 0.05, 0.05, 1, 10, 20),
}
DEFAULT_COSTS = COST_MODELS["asvspoof5"]


def cost_model(text: str) -> CostModel:
    """By name, or from six numbers: the priors, then the costs, of target, non-target and spoof."""
    if text in COST_MODELS:
        return COST_MODELS[text]
    try:
        numbers = [float(part) for part in text.split(",")]
        model = CostModel(",".join(f"{number:.12g}" for number in numbers), *numbers)
    except (ValueError, TypeError):
        raise SasvkitError(
            f"unknown cost model '{text}'; use {', '.join(COST_MODELS)}, or three priors and three costs "
            "(target, non-target, spoof) such as 0.9,0.05,0.05,1,10,20."
        ) from None
    if not all(0 <= number < math.inf for number in numbers) or abs(sum(numbers[:3]) - 1) > 1e-6:
        raise SasvkitError(f"the cost model {text} needs priors that add up to 1 and no negative number.")
    if not model.default_cost:
        raise SasvkitError(
            f"the cost model {text} makes misses or all false accepts free; give them a prior and a cost."
        )
    return model
