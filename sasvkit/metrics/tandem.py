"""Metrics of a CM and an ASV system in tandem. For the CM, bona fide means the target and non-target trials."""

from dataclasses import dataclass

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve


@dataclass(frozen=True)
class AsvRates:
    """The miss rate and the two false-accept rates of the ASV system behind a t-DCF, and where they come from."""

    miss: float
    nontarget: float
    spoof: float
    origin: str

    @classmethod
    def at_equal_error(cls, asv: Curve) -> AsvRates | None:
        """The rates at the EER threshold of targets against non-targets. None if a class has no trials."""
        if not all(asv.count(label) for label in (TARGET, NONTARGET, SPOOF)):
            return None
        # Like the ASVspoof organisers' code, this accepts a score that equals the threshold.
        index = asv.index(np.nextafter(asv.equal_error_threshold(), -np.inf))
        return cls(
            miss=float(asv.misses(TARGET)[index]),
            nontarget=float(asv.false_accepts(NONTARGET)[index]),
            spoof=float(asv.false_accepts(SPOOF)[index]),
            origin="scores",
        )

    @classmethod
    def parse(cls, text: str) -> AsvRates:
        if text == ASVSPOOF5_RATES.origin:
            return ASVSPOOF5_RATES
        try:
            rates = [float(part) for part in text.split(",")]
        except ValueError:
            rates = []
        if len(rates) != 3 or not all(0 <= rate <= 1 for rate in rates):
            raise SasvkitError(
                f"--asv-rates {text} must be asvspoof5, or three rates from 0 to 1, such as 0.02,0.02,0.46."
            )
        miss, nontarget, spoof = rates
        return cls(miss, nontarget, spoof, "given")


# The ASV system of the ASVspoof5 organisers.
ASVSPOOF5_RATES = AsvRates(0.01880141010575793, 0.01881016557566423, 0.4607082907604729, "asvspoof5")


def min_tdcf(cm: Curve, costs: CostModel, asv: AsvRates) -> float | None:
    """The revised t-DCF (Kinnunen et al., 2020) at the CM's best threshold.

    It is undefined, and None, behind an ASV system that makes no errors.
    """
    miss_weight, nontarget_weight, spoof_weight = costs.weights
    asv_cost = miss_weight * asv.miss + nontarget_weight * asv.nontarget  # C0
    cm_miss_cost = miss_weight - asv_cost  # C1
    cm_spoof_cost = spoof_weight * asv.spoof  # C2
    default_cost = asv_cost + min(cm_miss_cost, cm_spoof_cost)
    if default_cost <= 0:
        return None
    total = asv_cost + cm_miss_cost * cm.misses(TARGET, NONTARGET) + cm_spoof_cost * cm.false_accepts(SPOOF)
    return float(total.min() / default_cost)


def teer(asv: Curve, cm: Curve) -> float:
    """The concurrent t-EER: the error rate at the pair of thresholds where the three tandem rates are closest."""
    asv_target = 1 - asv.misses(TARGET)
    asv_nontarget = asv.false_accepts(NONTARGET)
    asv_spoof = asv.false_accepts(SPOOF)
    cm_bona_fide = 1 - cm.misses(TARGET, NONTARGET)
    cm_spoof = cm.false_accepts(SPOOF)

    def tandem_rates(cm_index: np.ndarray) -> np.ndarray:
        """The three rates (3, K) with ASV threshold k and CM threshold `cm_index[k]`. A trial must pass both."""
        passed = cm_bona_fide[cm_index]
        return np.stack([1 - passed * asv_target, passed * asv_nontarget, cm_spoof[cm_index] * asv_spoof])

    # For every ASV threshold at once, bisect for the CM threshold where misses overtake the mean false accepts.
    low = np.zeros(len(asv.thresholds), int)
    high = np.full(len(asv.thresholds), len(cm.thresholds) - 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        miss, nontarget, spoof = tandem_rates(middle)
        overtaken = 2 * miss >= nontarget + spoof
        low = np.where(overtaken, low, middle)
        high = np.where(overtaken, middle, high)
    candidates = np.concatenate([tandem_rates(low), tandem_rates(high)], axis=1)
    closest = np.ptp(candidates, axis=0).argmin()
    return float(candidates[:, closest].mean())
