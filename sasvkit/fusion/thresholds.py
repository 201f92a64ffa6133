"""The decision thresholds that dev gives to fused scores."""

import numpy as np

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.base.records import OperatingPoint
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve

STRICT_FALSE_ACCEPTS = 0.01
OPERATING_POINTS = {
    "strict": "at most 1% of non-targets and of spoofs accepted",
    "adcf": "minimum a-DCF",
    "bayes": "Bayes threshold of the cost model",
}
ASV_ONLY_OPERATING_POINTS = {
    "strict": "at most 1% of non-targets accepted",
    "adcf": "minimum cost of misses and accepted non-targets",
}


def strict_threshold(curve: Curve) -> float:
    """The threshold with the fewest misses that accepts at most 1% of the non-targets and 1% of the spoofs."""
    false_accepts = [curve.false_accepts(label) for label in (NONTARGET, SPOOF) if curve.count(label)]
    safe = np.max(false_accepts, axis=0) <= STRICT_FALSE_ACCEPTS + 1e-12
    misses = curve.misses(TARGET)
    best = np.flatnonzero(safe & (misses == misses[safe].min()))
    return curve.midway_threshold(int(best[-1]))  # the highest of them costs no target and accepts fewer impostors


def cheapest_threshold(curve: Curve, costs: CostModel) -> float:
    """The threshold of the minimum a-DCF."""
    return curve.midway_threshold(int(curve.adcf(costs).argmin()))


def operating_point(curve: Curve, threshold: float) -> OperatingPoint:
    index = curve.index(threshold)
    return OperatingPoint(
        threshold=threshold,
        miss=float(curve.misses(TARGET)[index]),
        nontarget=float(curve.false_accepts(NONTARGET)[index]),
        spoof=float(curve.false_accepts(SPOOF)[index]) if curve.count(SPOOF) else None,
    )
