"""The fusion rules. Each takes ASV scores and CM logits in float64, and gives scores where higher means accept."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET, TRIAL_LABELS
from sasvkit.fusion.calibration import calibrate, calibrate_jointly, join_ratios, sigmoid
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import equal_error_point

Parameters = dict[str, float]
GATE_RANGE = (0.02, 0.98)
COSINE_LIMIT = 1 + 1e-4  # other tools' cosines pass 1 by rounding


@dataclass
class DevScores:
    asv: np.ndarray
    cm: np.ndarray
    labels: np.ndarray

    @cached_property
    def missing_classes(self) -> list[str]:
        return [name for label, name in enumerate(TRIAL_LABELS) if not (self.labels == label).any()]

    def speakers(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores[self.labels == TARGET], scores[self.labels == NONTARGET]

    def spoofs(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return scores[self.labels != SPOOF], scores[self.labels == SPOOF]


@dataclass(frozen=True)
class Rule:
    """`turning_point` is the ASV score, besides the ends of its range, where the rule can be highest."""

    apply: Callable[[np.ndarray, np.ndarray, Parameters], np.ndarray]
    fit: Callable[[DevScores, CostModel], Parameters] | None = None
    needs_cosines: bool = True
    turning_point: Callable[[Parameters], float] = lambda _: 0.0


def _fit_cascade(dev: DevScores, costs: CostModel) -> Parameters:
    reach = float(np.abs(dev.asv).max())
    return {"cm": equal_error_point(*dev.spoofs(dev.cm))[1], "floor": -1.0 if reach <= COSINE_LIMIT else -100 * reach}


def _cascade(asv: np.ndarray, cm: np.ndarray, fitted: Parameters) -> np.ndarray:
    if asv.min() < fitted["floor"] * COSINE_LIMIT:
        raise SasvkitError(
            f"an ASV score of {asv.min():g} is below all that dev prepared for; use one system's scores."
        )
    return np.where(cm > fitted["cm"], asv, fitted["floor"])


def _gate(formula: Callable[..., np.ndarray], *gates: str) -> Rule:
    """`formula` takes the two scores on a scale of 0 to 1, then their signed margins from the dev EER thresholds."""

    def fit(dev: DevScores, costs: CostModel) -> Parameters:
        points = {"asv": dev.speakers((dev.asv + 1) / 2), "cm": dev.spoofs(sigmoid(dev.cm))}
        fitted = {name: equal_error_point(*classes)[1] for name, classes in points.items()}
        for name in gates:
            if not GATE_RANGE[0] <= fitted[name] <= GATE_RANGE[1]:
                raise SasvkitError(
                    f"the {name.upper()} threshold on dev is {fitted[name]:.4g}, outside {GATE_RANGE[0]} to "
                    f"{GATE_RANGE[1]}, where soft gating fails as one margin stays near zero; use llr or product."
                )
        return fitted

    def apply(asv: np.ndarray, cm: np.ndarray, fitted: Parameters) -> np.ndarray:
        asv, cm = (asv + 1) / 2, sigmoid(cm)
        return formula(asv, cm, asv - fitted["asv"], cm - fitted["cm"])

    return Rule(apply, fit, turning_point=lambda fitted: 2 * fitted["asv"] - 1)


def _fit_llr(dev: DevScores, costs: CostModel) -> Parameters:
    lines = {"asv": calibrate(*dev.speakers(dev.asv)), "cm": calibrate(*dev.spoofs(dev.cm))}
    if falling := [name for name, (slope, _) in lines.items() if slope <= 0]:
        raise SasvkitError(
            f"on dev, higher {falling[0].upper()} scores do not mean accept, so they cannot be calibrated; "
            "check the sign of the scores and the key."
        )
    ratios = np.stack([slope * scores + offset for (slope, offset), scores in zip(lines.values(), (dev.asv, dev.cm))])
    corrections, fitted = calibrate_jointly(ratios, dev.labels, costs).tolist(), {"spoof_share": costs.spoof_share}
    for (name, (slope, offset)), (gain, shift) in zip(lines.items(), corrections):
        fitted |= {f"{name}_slope": gain * slope, f"{name}_offset": gain * offset + shift}
    return fitted


def _llr(asv: np.ndarray, cm: np.ndarray, fitted: Parameters) -> np.ndarray:
    asv, cm = fitted["asv_slope"] * asv + fitted["asv_offset"], fitted["cm_slope"] * cm + fitted["cm_offset"]
    return join_ratios(asv, cm, fitted["spoof_share"])


RULES = {
    "product": Rule(lambda asv, cm, _: sigmoid(asv) * sigmoid(cm)),  # Eq. 10
    "sum": Rule(lambda asv, cm, _: asv + cm, needs_cosines=False),
    "normalized-sum": Rule(lambda asv, cm, _: (asv + 1) / 2 + sigmoid(cm)),
    "cascade": Rule(_cascade, _fit_cascade, needs_cosines=False),
    "cm-gating": _gate(lambda asv, cm, asv_margin, cm_margin: cm * cm_margin + asv * (1 - abs(cm_margin)), "cm"),
    "asv-gating": _gate(lambda asv, cm, asv_margin, cm_margin: cm * (1 - abs(asv_margin)) + asv * asv_margin, "asv"),
    "double-gating": _gate(lambda asv, cm, asv_margin, cm_margin: cm * cm_margin + asv * asv_margin, "asv", "cm"),
    "llr": Rule(_llr, _fit_llr, needs_cosines=False),
}
UNFUSED = "none"  # a branch of task sasv decides alone; its scores stand where the ASV scores do


def rule_named(method: str) -> Rule:
    if method == UNFUSED:
        return Rule(lambda asv, cm, _: asv, needs_cosines=False)
    if method not in RULES:
        raise SasvkitError(f"unknown method '{method}'; use {', '.join(RULES)}.")
    return RULES[method]
