"""Metrics of a CM and an ASV system in tandem. For the CM, bona fide means target and non-target trials."""

from contextlib import suppress

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve

# The ASVspoof5 organisers' ASV system: miss, non-target and spoof false-accept rates.
ORGANISERS_ASV_RATES = (0.01880141010575793, 0.01881016557566423, 0.4607082907604729)


def parse_asv_rates(text: str | None) -> tuple[float, ...]:
    with suppress(ValueError):
        rates = tuple(map(float, text.split(","))) if text else ORGANISERS_ASV_RATES
        if len(rates) == 3 and all(0 <= rate <= 1 for rate in rates):
            return rates
    raise SasvkitError(f"--asv-rates {text} must be three rates from 0 to 1, such as 0.02,0.02,0.46.")


def min_tdcf(cm: Curve, costs: CostModel, asv_rates: tuple[float, ...] = ORGANISERS_ASV_RATES) -> float | None:
    """The revised form (Kinnunen et al., 2020). It is undefined behind an ASV system that makes no errors."""
    asv_cost = costs.weights[0] * asv_rates[0] + costs.weights[1] * asv_rates[1]
    miss_cost, spoof_cost = costs.weights[0] - asv_cost, costs.weights[2] * asv_rates[2]
    total = asv_cost + miss_cost * cm.misses(TARGET, NONTARGET) + spoof_cost * cm.false_accepts(SPOOF)
    default = asv_cost + min(miss_cost, spoof_cost)
    return float(total.min() / default) if default > 0 else None


def teer(asv: Curve, cm: Curve) -> float:
    """The concurrent t-EER: the rate at the two thresholds where the three tandem error rates are closest."""
    asv_miss, asv_nontarget, asv_spoof = asv.misses(TARGET), asv.false_accepts(NONTARGET), asv.false_accepts(SPOOF)
    cm_miss, cm_spoof = cm.misses(TARGET, NONTARGET), cm.false_accepts(SPOOF)

    def rates(index: np.ndarray) -> np.ndarray:
        passed = 1 - cm_miss[index]
        return np.stack([1 - passed * (1 - asv_miss), passed * asv_nontarget, cm_spoof[index] * asv_spoof])

    # For every ASV threshold at once, bisect for the CM threshold where misses overtake the mean false accepts.
    low, high = np.zeros(len(asv_miss), int), np.full(len(asv_miss), len(cm_miss) - 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        miss, nontarget, spoof = rates(middle)
        overtaken = 2 * miss >= nontarget + spoof
        low, high = np.where(overtaken, low, middle), np.where(overtaken, middle, high)
    candidates = np.concatenate([rates(low), rates(high)], axis=1)
    return float(candidates[:, np.ptp(candidates, axis=0).argmin()].mean())
