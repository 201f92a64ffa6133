"""The priors and costs behind a-DCF (Shim et al., 2024)."""

import math
from dataclasses import dataclass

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
        """What missing all targets, accepting all non-targets and accepting all spoofs would each cost."""
        return (
            self.target_prior * self.miss_cost,
            self.nontarget_prior * self.nontarget_cost,
            self.spoof_prior * self.spoof_cost,
        )

    @property
    def default_cost(self) -> float:
        """The cheaper of rejecting all trials and accepting all."""
        miss, nontarget, spoof = self.weights
        return min(miss, nontarget + spoof)

    @property
    def spoof_share(self) -> float:
        """The part of the cost of accepting all trials that the spoofs cause."""
        _, nontarget, spoof = self.weights
        return spoof / (nontarget + spoof)

    @property
    def bayes_threshold(self) -> float:
        """The log-likelihood ratio above which accepting is the cheaper decision."""
        miss, nontarget, spoof = self.weights
        return math.log((nontarget + spoof) / miss)


COST_MODELS = {
    "asvspoof5": CostModel("asvspoof5", 0.9405, 0.0095, 0.05, 1, 10, 10),
    "adcf2024": CostModel("adcf2024", 0.9, 0.05, 0.05, 1, 10, 20),
}
DEFAULT_COSTS = COST_MODELS["asvspoof5"]


def cost_model(text: str) -> CostModel:
    """A cost model by name, or from six numbers: the priors, then the costs, of target, non-target and spoof."""
    if text in COST_MODELS:
        return COST_MODELS[text]
    try:
        numbers = [float(part) for part in text.split(",")]
        name = ",".join(f"{number:.12g}" for number in numbers)
        model = CostModel(name, *numbers)
    except ValueError, TypeError:
        raise SasvkitError(
            f"unknown cost model '{text}'; use {', '.join(COST_MODELS)}, or three priors and three costs "
            "(target, non-target, spoof) such as 0.9,0.05,0.05,1,10,20."
        ) from None
    priors = numbers[:3]
    if not all(0 <= number < math.inf for number in numbers) or abs(sum(priors) - 1) > 1e-6:
        raise SasvkitError(f"the cost model {text} needs priors that add up to 1 and no negative number.")
    if model.default_cost == 0:
        raise SasvkitError(
            f"the cost model {text} makes misses or all false accepts free; give them a prior and a cost."
        )
    return model
