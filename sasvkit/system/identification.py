"""Which enrolled speaker a recording is of, if any."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from sasvkit.fusion.fitted import Fusion
from sasvkit.system.cm_scores import CmScores
from sasvkit.system.decision import Judge

SHORTLIST = 20  # speakers beyond those asked for, since the system's scores may rank them otherwise than cosines do
# For a fusion that has not measured its non-targets' spread. Both are on the wide, and so the safe, side.
COSINE_SPREAD, NORMALISED_SPREAD = 0.15, 1.5

Outcome = Literal["enrolled speaker", "enrolled speaker, not checked for spoofing", "nobody", "spoofed"]


@dataclass(frozen=True)
class Candidate:
    speaker: str
    asv: float


@dataclass(frozen=True)
class Identification:
    """`speaker` is the first of the `candidates`, if `verify` would accept them with `margin` off their ASV score.

    A spoofed recording has no candidates.
    """

    test: str
    speaker: str | None
    reason: Outcome
    cm: float | None
    margin: float
    candidates: tuple[Candidate, ...]


def list_margin(fusion: Fusion, speakers: int) -> float:
    """What the speaker threshold must rise by, for a stranger to pass for any of them as seldom as for one."""
    spread = fusion.nontarget_spread or (NORMALISED_SPREAD if fusion.normalised else COSINE_SPREAD)
    rate, quantile = fusion.rates.nontarget, NormalDist().inv_cdf
    return spread * (quantile(rate) - quantile(rate / speakers))


def identify(
    judge: Judge, test: str, cm: CmScores | None, scores: Mapping[str, float], margin: float, top: int
) -> Identification:
    """`scores` are the ASV scores of the nearest speakers; none where the CM alone decides."""
    cm_score = cm.whole if cm else None
    if cm and judge.cm_decides_alone(cm):
        return Identification(test, None, "spoofed", cm_score, margin, ())
    ranked = [Candidate(name, scores[name]) for name in sorted(scores, key=lambda name: -scores[name])[:top]]
    if not ranked:
        return Identification(test, None, "nobody", cm_score, margin, ())
    lowered = ranked[0].asv - margin
    decision = judge.decide(test, lowered if judge.fusion.normalised else max(lowered, -1), cm)
    if decision.reason == "spoofed":
        return Identification(test, None, "spoofed", cm_score, margin, ())
    if not decision.accepted:
        return Identification(test, None, "nobody", cm_score, margin, tuple(ranked))
    reason: Outcome = "enrolled speaker" if judge.fusion.checks_spoofs else "enrolled speaker, not checked for spoofing"
    return Identification(test, ranked[0].speaker, reason, cm_score, margin, tuple(ranked))
