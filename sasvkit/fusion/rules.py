"""The fusion rules. Each takes ASV scores (N,) and CM logits (N,) in float64, and gives scores where higher is accept.

A new rule is its functions here, or in a module of its own, and one line in RULES.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.fusion.calibration import calibrate, calibrate_jointly, join_ratios, sigmoid
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import equal_error_point

Parameters = dict[str, float]
GATE_RANGE = (0.02, 0.98)
COSINE_LIMIT = 1 + 1e-4  # other tools' cosines pass 1 by rounding


def are_cosines(scores: np.ndarray) -> bool:
    return bool(np.abs(scores).max() <= COSINE_LIMIT)


@dataclass
class DevScores:
    """The ASV score, CM score and label of each dev trial."""

    asv: np.ndarray
    cm: np.ndarray
    labels: np.ndarray

    def speaker_classes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of scores (N,), the targets' and the non-targets'."""
        return scores[self.labels == TARGET], scores[self.labels == NONTARGET]

    def spoof_classes(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of scores (N,), the bona fide trials' and the spoofs'."""
        return scores[self.labels != SPOOF], scores[self.labels == SPOOF]

    def speaker_threshold(self, scores: np.ndarray) -> float:
        return equal_error_point(*self.speaker_classes(scores))[1]

    def spoof_threshold(self, scores: np.ndarray) -> float:
        return equal_error_point(*self.spoof_classes(scores))[1]


@dataclass(frozen=True)
class Rule:
    """`fit` returns the parameters that `apply` gets. `gives_llrs` says that the scores have a Bayes threshold.

    `turning_point` is the ASV score, besides the ends of its range, at which the rule can be highest. At or below
    `cm_cutoff`, the rule ignores the ASV score and rejects.
    """

    apply: Callable[[np.ndarray, np.ndarray, Parameters], np.ndarray]
    fit: Callable[[DevScores, CostModel], Parameters] | None = None
    needs_cosines: bool = True
    turning_point: Callable[[Parameters], float] = lambda parameters: 0.0
    cm_cutoff: Callable[[Parameters], float] = lambda parameters: -np.inf
    gives_llrs: bool = False


# Rules that fit nothing


def _zero_to_one(cosines: np.ndarray) -> np.ndarray:
    return (cosines + 1) / 2


def _product(asv: np.ndarray, cm: np.ndarray, parameters: Parameters) -> np.ndarray:
    """Eq. 10 of the USE paper."""
    return sigmoid(asv) * sigmoid(cm)


def _sum(asv: np.ndarray, cm: np.ndarray, parameters: Parameters) -> np.ndarray:
    return asv + cm


def _normalized_sum(asv: np.ndarray, cm: np.ndarray, parameters: Parameters) -> np.ndarray:
    return _zero_to_one(asv) + sigmoid(cm)


def _asv_alone(asv: np.ndarray, cm: np.ndarray, parameters: Parameters) -> np.ndarray:
    return asv


# The cascade


def _fit_cascade(dev: DevScores, costs: CostModel) -> Parameters:
    floor = -1.0 if are_cosines(dev.asv) else -100 * float(np.abs(dev.asv).max())
    return {"cm": dev.spoof_threshold(dev.cm), "floor": floor}


def _cascade(asv: np.ndarray, cm: np.ndarray, parameters: Parameters) -> np.ndarray:
    """The ASV score where the CM passes its dev EER threshold, and elsewhere a floor below all ASV scores."""
    if asv.min() < parameters["floor"] * COSINE_LIMIT:
        raise SasvkitError(
            f"an ASV score of {asv.min():g} is below all that dev prepared for; use one system's scores."
        )
    return np.where(cm > parameters["cm"], asv, parameters["floor"])


# Soft gating. Both scores are on a scale of 0 to 1, and a margin is a score less its dev EER threshold.

Gate = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def _cm_gate(asv: np.ndarray, cm: np.ndarray, asv_margin: np.ndarray, cm_margin: np.ndarray) -> np.ndarray:
    return cm * cm_margin + asv * (1 - np.abs(cm_margin))


def _asv_gate(asv: np.ndarray, cm: np.ndarray, asv_margin: np.ndarray, cm_margin: np.ndarray) -> np.ndarray:
    return cm * (1 - np.abs(asv_margin)) + asv * asv_margin


def _double_gate(asv: np.ndarray, cm: np.ndarray, asv_margin: np.ndarray, cm_margin: np.ndarray) -> np.ndarray:
    return cm * cm_margin + asv * asv_margin


def _soft_gating(gate: Gate, margins_used: list[str]) -> Rule:
    def fit(dev: DevScores, costs: CostModel) -> Parameters:
        thresholds = {"asv": dev.speaker_threshold(_zero_to_one(dev.asv)), "cm": dev.spoof_threshold(sigmoid(dev.cm))}
        low, high = GATE_RANGE
        for task in margins_used:
            if not low <= thresholds[task] <= high:
                raise SasvkitError(
                    f"the {task.upper()} threshold on dev is {thresholds[task]:.4g}, outside {low} to {high}, "
                    "where soft gating fails as one margin stays near zero; use llr or product."
                )
        return thresholds

    def apply(asv: np.ndarray, cm: np.ndarray, thresholds: Parameters) -> np.ndarray:
        asv, cm = _zero_to_one(asv), sigmoid(cm)
        return gate(asv, cm, asv - thresholds["asv"], cm - thresholds["cm"])

    def cosine_at_threshold(thresholds: Parameters) -> float:
        return 2 * thresholds["asv"] - 1

    return Rule(apply, fit, turning_point=cosine_at_threshold)


# Calibrated, non-linear fusion of log-likelihood ratios


def _fit_llr(dev: DevScores, costs: CostModel) -> Parameters:
    asv_slope, asv_offset = calibrate(*dev.speaker_classes(dev.asv))
    cm_slope, cm_offset = calibrate(*dev.spoof_classes(dev.cm))
    for task, slope in [("ASV", asv_slope), ("CM", cm_slope)]:
        if slope <= 0:
            raise SasvkitError(
                f"on dev, higher {task} scores do not mean accept, so they cannot be calibrated; "
                "check the sign of the scores and the key."
            )
    ratios = np.stack([asv_slope * dev.asv + asv_offset, cm_slope * dev.cm + cm_offset])
    (asv_gain, cm_gain), (asv_shift, cm_shift) = calibrate_jointly(ratios, dev.labels, costs)
    return {
        "spoof_share": costs.spoof_share,
        "asv_slope": float(asv_gain * asv_slope),
        "asv_offset": float(asv_gain * asv_offset + asv_shift),
        "cm_slope": float(cm_gain * cm_slope),
        "cm_offset": float(cm_gain * cm_offset + cm_shift),
    }


def _llr(asv: np.ndarray, cm: np.ndarray, parameters: Parameters) -> np.ndarray:
    asv_ratio = parameters["asv_slope"] * asv + parameters["asv_offset"]
    cm_ratio = parameters["cm_slope"] * cm + parameters["cm_offset"]
    return join_ratios(asv_ratio, cm_ratio, parameters["spoof_share"])


RULES = {
    "product": Rule(_product),
    "sum": Rule(_sum, needs_cosines=False),
    "normalized-sum": Rule(_normalized_sum),
    "cascade": Rule(_cascade, _fit_cascade, needs_cosines=False, cm_cutoff=lambda parameters: parameters["cm"]),
    "cm-gating": _soft_gating(_cm_gate, ["cm"]),
    "asv-gating": _soft_gating(_asv_gate, ["asv"]),
    "double-gating": _soft_gating(_double_gate, ["asv", "cm"]),
    "llr": Rule(_llr, _fit_llr, needs_cosines=False, gives_llrs=True),
}
DEFAULT_METHOD = "product"

# The methods of systems that have no CM branch. Their one score stands where the ASV score does.
UNFUSED = "none"  # a branch of task sasv judges both the speaker and spoofing
ASV_ONLY = "asv-only"  # nothing detects spoofs
WITHOUT_CM = (UNFUSED, ASV_ONLY)


def rule_named(method: str) -> Rule:
    if method in WITHOUT_CM:
        return Rule(_asv_alone, needs_cosines=False)
    if method not in RULES:
        raise SasvkitError(f"unknown method '{method}'; use {', '.join(RULES)}.")
    return RULES[method]
