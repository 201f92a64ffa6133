"""From a trial's scores to accept or reject, with the reason."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import Fusion
from sasvkit.system.cm_scores import CmScores

Reason = Literal[
    "same speaker",
    "same speaker, not checked for spoofing",
    "another speaker",
    "spoofed",
    "inconclusive",
    "another speaker or spoofed",
]


@dataclass(frozen=True)
class WindowScores:
    """A part of a recording from `start` to `end` seconds. A score is None where the Decision's is."""

    start: float
    end: float
    asv: float | None
    cm: float | None


@dataclass(frozen=True)
class Decision:
    """`asv` and `score` are None where the CM alone decided. `cm` is None in a system without a CM.

    `cm` is the score of the worst window. `threshold` is the fused score that this recording had to exceed. It depends
    on the number of windows and, at `strict`, on the CM score: see docs/thresholds.md.
    """

    test: str
    accepted: bool
    reason: Reason
    asv: float | None
    cm: float | None
    score: float | None
    threshold: float
    windows: tuple[WindowScores, ...] = ()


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
        self.point = point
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
            "dev_genuine_rejected": point.genuine_rejected,
            **point.model_dump(include={"asv_threshold", "cm_gate", "nontarget_promise", "spoof_promise"}),
        }

    def cm_level(self, cm: CmScores) -> float:
        """The CM score that is held against the thresholds."""
        return cm.whole + cm.allowance(self.cm_threshold, self.fusion.cm_spread, self.fusion.cm_dips)

    @property
    def cm_threshold(self) -> float:
        gate = self.point.cm_gate
        return self.fusion.equal_error_thresholds["cm"] if gate is None else gate

    def seems_spoofed(self, cm: CmScores) -> bool:
        return self.cm_level(cm) <= self.cm_threshold

    def _is_spoofed_enrolment(self, cm: CmScores, recordings: int) -> bool:
        """The CM must put it on the spoofs' side, and lower than all but a few genuine enrolments."""
        level = self.cm_level(cm)
        if level > self.fusion.equal_error_thresholds["cm"]:
            return False
        level += self.fusion.cm_spread * math.log(recordings)  # each of them is a chance to be refused
        if self.fusion.genuine_gate is not None:
            return level <= self.fusion.genuine_gate
        if self.fusion.normalised:  # its ASV scores have no best case
            return level <= self.fusion.equal_error_thresholds["cm"]
        # All that this record knows of genuine speech is how few targets its most lenient point misses.
        most_lenient = min(point.threshold for point in self.fusion.operating_points.values())
        return bool(self.fusion.best_case(np.array([level]))[0] <= most_lenient)

    def check_enrolment(self, name: str, cm: CmScores | None, recordings: int = 1) -> None:
        """Refuse a spoof among an enrolment's `recordings`."""
        if cm and self._is_spoofed_enrolment(cm, recordings):
            raise SasvkitError(
                f"the enrolment {name} seems spoofed (CM score {cm.whole:.2f}); enrol with genuine speech."
            )

    def check_same_speaker(self, name: str, asv: float) -> None:
        """Refuse to add a recording of somebody else, who could then pass for the speaker."""
        if asv <= self.fusion.equal_error_thresholds.get("asv", -math.inf):
            raise SasvkitError(
                f"{name} seems to be of another speaker (ASV score {asv:.2f}); if it is not, enrol all of the "
                "speaker's recordings with --overwrite."
            )

    def cm_decides_alone(self, cm: CmScores) -> bool:
        """Whether the CM hears a spoof, and no ASV score could bring acceptance."""
        if self.point.cm_gate is not None:
            return self.seems_spoofed(cm)
        [best_case] = self.fusion.best_case(np.array([self.cm_level(cm)]))
        return self.seems_spoofed(cm) and bool(best_case <= self.threshold)

    def _why_rejected(self, asv: float, cm: CmScores | None) -> Reason:
        """A task is blamed only if its score is below its own threshold: the point's, or else that of its dev EER."""
        if cm is None:
            return "another speaker or spoofed" if self.fusion.checks_spoofs else "another speaker"
        if self.seems_spoofed(cm):
            return "spoofed"
        if self.point.asv_threshold is not None or asv <= self.fusion.equal_error_thresholds["asv"]:
            return "another speaker"
        return "inconclusive"

    def _score_and_threshold(self, asv: float, cm: CmScores | None) -> tuple[float, float]:
        """The fused score, and what it must exceed."""
        whole, level = (cm.whole, self.cm_level(cm)) if cm else (0.0, 0.0)
        score = self._fuse(asv, whole)
        asv_threshold, gate = self.point.asv_threshold, self.point.cm_gate
        if asv_threshold is None or gate is None:
            return score, self.threshold - max(self._fuse(asv, level) - score, 0)
        # The two parts decide. The threshold is what the least ASV score would fuse to, but a failed gate raises it,
        # and it is kept on the right side of the score where a rule is flat or falls.
        threshold = self._fuse(asv_threshold, whole)
        if asv > asv_threshold and level > gate:
            return score, min(threshold, math.nextafter(score, -math.inf))
        return score, max(threshold, score + max(gate - level, 0))

    def _fuse(self, asv: float, cm: float) -> float:
        return float(self.fusion.apply(np.array([asv]), np.array([cm]))[0])

    def decide(
        self, test: str, asv: float | None, cm: CmScores | None, windows: tuple[WindowScores, ...] = ()
    ) -> Decision:
        cm_score = cm.whole if cm else None
        if asv is None:
            return Decision(test, False, "spoofed", None, cm_score, None, self.threshold, windows)
        score, threshold = self._score_and_threshold(asv, cm)
        accepted = score > threshold
        reason: Reason
        if not accepted:
            reason = self._why_rejected(asv, cm)
        else:
            reason = "same speaker" if self.fusion.checks_spoofs else "same speaker, not checked for spoofing"
        return Decision(test, accepted, reason, asv, cm_score, score, threshold, windows)
