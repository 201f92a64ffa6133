"""Genuine or spoofed, with no enrolment."""

from dataclasses import dataclass

from sasvkit.base.records import GenuineDips
from sasvkit.system.cm_scores import CmScores
from sasvkit.system.decision import WindowScores

Span = tuple[float, float]  # a start and an end, in seconds


@dataclass(frozen=True)
class Detection:
    """`score` is that of the worst window, and the recording is `genuine` if it is above `threshold`.

    `suspect` has the times that were judged fake.
    """

    test: str
    genuine: bool
    score: float
    threshold: float
    suspect: tuple[Span, ...]
    windows: tuple[WindowScores, ...]


@dataclass(frozen=True)
class Detector:
    """`origin` says where the threshold came from. `spread` and `dips` are the fusion's `cm_spread` and `cm_dips`."""

    threshold: float
    spread: float
    origin: str
    dips: GenuineDips | None = None

    def decide(self, test: str, cm: CmScores, windows: tuple[WindowScores, ...]) -> Detection:
        threshold = self.threshold - cm.allowance(self.threshold, self.spread, self.dips)
        if cm.whole > threshold:
            return Detection(test, True, cm.whole, threshold, (), windows)
        # With several CMs, each one's worst window may lie elsewhere, so that no single window need fail.
        highest_suspect = max(threshold, cm.windows.min())
        spans = [(own.start, own.end) for own, score in zip(windows, cm.windows) if score <= highest_suspect]
        return Detection(test, False, cm.whole, threshold, _merged(spans), windows)


def _merged(spans: list[Span]) -> tuple[Span, ...]:
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return tuple(merged)
