"""From a trial's scores to accept or reject, with the reason."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import OPERATING_POINTS, Fusion

Reason = Literal["same speaker", "another speaker", "spoofed", "another speaker or spoofed"]
CERTAINLY_GENUINE = 1e4  # a CM logit


@dataclass(frozen=True)
class Decision:
    """`asv` and `score` are None where the CM alone decided. `cm` is None in a system without a CM."""

    test: str
    accepted: bool
    reason: Reason
    asv: float | None
    cm: float | None
    score: float | None
    threshold: float


class Judge:
    def __init__(self, fusion: Fusion, operating_point: str) -> None:
        if not fusion.operating_points:
            raise SasvkitError(
                "the fusion has no threshold; score a dev list with target, nontarget and spoof trials, "
                "then run `sasvkit fuse`."
            )
        if operating_point not in fusion.operating_points:
            raise SasvkitError(f"no operating point '{operating_point}'; use {' or '.join(fusion.operating_points)}.")
        self.fusion, self.point = fusion, fusion.operating_points[operating_point]
        self.threshold: float = self.point["threshold"]
        self.origin = {
            "operating_point": operating_point,
            "meaning": OPERATING_POINTS[operating_point],
            "method": fusion.method,
            "dev_set": fusion.dev.get("name"),
            "dev_trials": fusion.dev["trials"],
            **{f"dev_{kind}_rate": self.point[kind] for kind in ("miss", "nontarget", "spoof")},
        }

    def cannot_pass(self, cm: np.ndarray) -> np.ndarray:
        """Where no ASV score could bring acceptance."""
        return self.fusion.best_case(cm) <= self.threshold

    def decide(self, test: str, asv: float | None, cm: float | None) -> Decision:
        if asv is None:
            return Decision(test, False, "spoofed", None, cm, None, self.threshold)
        score, if_genuine = self.fusion.apply(np.array([asv, asv]), np.array([cm or 0.0, CERTAINLY_GENUINE])).tolist()
        accepted, limits = score > self.threshold, self.fusion.equal_error_thresholds
        reason: Reason
        if accepted or cm is None:
            reason = "same speaker" if accepted else "another speaker or spoofed"
        else:
            tipped_by_cm = asv > limits["asv"] and if_genuine > self.threshold
            spoofed = cm <= limits["cm"] or tipped_by_cm or self.cannot_pass(np.array([cm]))[0]
            reason = "spoofed" if spoofed else "another speaker"
        return Decision(test, accepted, reason, asv, cm, score, self.threshold)
