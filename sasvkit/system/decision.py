"""From a trial's scores to accept or reject, with the reason."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import Fusion

Reason = Literal[
    "same speaker",
    "same speaker, not checked for spoofing",
    "another speaker",
    "spoofed",
    "inconclusive",
    "another speaker or spoofed",
]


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
    """Decides at one operating point of a fusion. `origin` says where the threshold came from."""

    def __init__(self, fusion: Fusion, operating_point: str) -> None:
        if not fusion.operating_points:
            raise SasvkitError(
                "the fusion has no threshold; score a dev list with target, nontarget and spoof trials, "
                "then run `sasvkit fuse`."
            )
        if operating_point not in fusion.operating_points:
            raise SasvkitError(f"no operating point '{operating_point}'; use {' or '.join(fusion.operating_points)}.")
        point = fusion.operating_points[operating_point]
        self.fusion = fusion
        self.threshold: float = point.threshold
        self.origin = {
            "operating_point": operating_point,
            "meaning": fusion.meaning_of(operating_point),
            "method": fusion.method,
            "checks_spoofs": fusion.checks_spoofs,
            "dev_set": fusion.dev.name,
            "dev_trials": fusion.dev.trials,
            "dev_miss_rate": point.miss,
            "dev_nontarget_rate": point.nontarget,
            "dev_spoof_rate": point.spoof,
        }

    def cm_decides_alone(self, cm: np.ndarray) -> np.ndarray:
        """Where the CM hears a spoof, and no ASV score could bring acceptance."""
        hears_a_spoof = cm <= self.fusion.equal_error_thresholds["cm"]
        cannot_pass = self.fusion.best_case(cm) <= self.threshold
        return hears_a_spoof & cannot_pass

    def _why_rejected(self, asv: float, cm: float | None) -> Reason:
        """A task is blamed only if its own score is below its own threshold, at which its errors on dev are equal."""
        if cm is None:
            return "another speaker or spoofed" if self.fusion.checks_spoofs else "another speaker"
        thresholds = self.fusion.equal_error_thresholds
        if cm <= thresholds["cm"]:
            return "spoofed"
        if asv <= thresholds["asv"]:
            return "another speaker"
        return "inconclusive"

    def decide(self, test: str, asv: float | None, cm: float | None) -> Decision:
        if asv is None:
            return Decision(test, False, "spoofed", None, cm, None, self.threshold)
        [score] = self.fusion.apply(np.array([asv]), np.array([cm or 0.0])).tolist()
        accepted = score > self.threshold
        reason: Reason
        if not accepted:
            reason = self._why_rejected(asv, cm)
        else:
            reason = "same speaker" if self.fusion.checks_spoofs else "same speaker, not checked for spoofing"
        return Decision(test, accepted, reason, asv, cm, score, self.threshold)
