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


MOST_FORGIVEN_WINDOWS = 40  # about two minutes; past that, more genuine speech does not help a spoof to pass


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

    `cm` is the score of the worst window. `threshold` is the one for this recording, which is lower if it has many.
    """

    test: str
    accepted: bool
    reason: Reason
    asv: float | None
    cm: float | None
    score: float | None
    threshold: float
    windows: tuple[WindowScores, ...] = ()


@dataclass
class CmScores:
    """The CM score of a recording, and those of its windows (W,)."""

    whole: float
    windows: np.ndarray

    def allowing_for_length(self, spread: float) -> float:
        """The score to judge by. `spread` is the scale of the lower tail of genuine windows' scores.

        The worst of W genuine windows lies about spread × log(W) below a single one, so a long recording would be
        rejected more often. A soft minimum gives that much back where one window stands out, and nothing where all
        are equally bad.
        """
        above_worst = self.windows - self.windows.min()
        share_as_bad = np.exp(-above_worst / spread).mean()
        return self.whole - spread * float(np.log(max(share_as_bad, 1 / MOST_FORGIVEN_WINDOWS)))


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

    def cm_level(self, cm: CmScores) -> float:
        """The CM score that is held against the thresholds."""
        return cm.allowing_for_length(self.fusion.cm_spread)

    def seems_spoofed(self, cm: CmScores) -> bool:
        return self.cm_level(cm) <= self.fusion.equal_error_thresholds["cm"]

    def check_enrolment(self, name: str, cm: CmScores | None) -> None:
        if cm and self.seems_spoofed(cm):
            threshold = self.fusion.equal_error_thresholds["cm"]
            raise SasvkitError(
                f"the enrolment {name} seems spoofed (CM score {cm.whole:.2f}, threshold {threshold:.2f}); "
                "enrol with genuine speech."
            )

    def cm_decides_alone(self, cm: CmScores) -> bool:
        """Whether the CM hears a spoof, and no ASV score could bring acceptance."""
        [best_case] = self.fusion.best_case(np.array([self.cm_level(cm)]))
        return self.seems_spoofed(cm) and bool(best_case <= self.threshold)

    def _why_rejected(self, asv: float, cm: CmScores | None) -> Reason:
        """A task is blamed only if its own score is below its own threshold, at which its errors on dev are equal."""
        if cm is None:
            return "another speaker or spoofed" if self.fusion.checks_spoofs else "another speaker"
        if self.seems_spoofed(cm):
            return "spoofed"
        if asv <= self.fusion.equal_error_thresholds["asv"]:
            return "another speaker"
        return "inconclusive"

    def decide(
        self, test: str, asv: float | None, cm: CmScores | None, windows: tuple[WindowScores, ...] = ()
    ) -> Decision:
        cm_score = cm.whole if cm else None
        if asv is None:
            return Decision(test, False, "spoofed", None, cm_score, None, self.threshold, windows)
        cm_scores = [cm.whole, self.cm_level(cm)] if cm else [0.0, 0.0]
        score, allowing_for_length = self.fusion.apply(np.array([asv, asv]), np.array(cm_scores)).tolist()
        threshold = self.threshold - max(allowing_for_length - score, 0)
        accepted = score > threshold
        reason: Reason
        if not accepted:
            reason = self._why_rejected(asv, cm)
        else:
            reason = "same speaker" if self.fusion.checks_spoofs else "same speaker, not checked for spoofing"
        return Decision(test, accepted, reason, asv, cm_score, score, threshold, windows)
