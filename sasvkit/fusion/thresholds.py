"""Operating points: which trials they accept, and those that need only dev's curve."""

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.base.records import OperatingPoint, WantedRates
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve

STRICT = "strict"
RATE_OPTIONS = {"nontarget": "--nontarget-rate", "spoof": "--spoof-rate", "genuine": "--genuine-rejected"}
RATE_RANGE = (1e-6, 0.25)


def wanted_rates(asked: dict[str, float], earlier: WantedRates | None = None) -> WantedRates:
    """The `asked` rates by field name, and for the others the earlier or the default ones."""
    low, high = RATE_RANGE
    for name, rate in asked.items():
        if not low <= rate <= high:
            raise SasvkitError(
                f"{RATE_OPTIONS[name]} {rate:g} is outside {low:f} to {high}; "
                "give a fraction, such as 0.001 for one in a thousand."
            )
    return (earlier or WantedRates()).model_copy(update=asked)


def percent(rate: float) -> str:
    """A rate as it was asked for, such as 1% or 0.05%."""
    return f"{100 * rate:.4g}%"


def accepts(point: OperatingPoint, fused: np.ndarray, asv: np.ndarray | None, cm: np.ndarray | None) -> np.ndarray:
    """Which trials (N,) the point accepts, given their fused scores and, where they are known, the two parts."""
    if point.asv_threshold is None or point.cm_gate is None or asv is None or cm is None:
        return fused > point.threshold
    return (asv > point.asv_threshold) & (cm > point.cm_gate)


def error_rates(accepted: np.ndarray, labels: np.ndarray) -> dict[str, float | None]:
    """The shares of targets missed and of non-targets and spoofs accepted; None for a class without trials."""
    is_wrong = accepted != (labels == TARGET)
    rates = {}
    for name, label in {"miss": TARGET, "nontarget": NONTARGET, "spoof": SPOOF}.items():
        own = is_wrong[labels == label]
        rates[name] = float(own.mean()) if len(own) else None
    return rates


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
