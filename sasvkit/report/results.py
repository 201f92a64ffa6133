"""What `evaluate` found for one system on one set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from sasvkit.base.labels import TRIAL_LABELS
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.thresholds import STRICT, accepts, error_rates
from sasvkit.metrics.bootstrap import Draws, Intervals, intervals_of
from sasvkit.metrics.breakdown import BREAKDOWN_KEYS, Breakdown
from sasvkit.metrics.chance import HOW_TO_NEGATE
from sasvkit.metrics.measure import Measurement
from sasvkit.metrics.scored import Scored


class UsedFile(NamedTuple):
    """`role` says what the file holds."""

    role: str
    path: Path


@dataclass
class WorstTrial:
    """Row `row` of a result's scores. A list of utterances has no `enrol`, and audio that is not found is empty."""

    row: int
    enrol: str | None
    test: str
    attack: str
    enrol_audio: list[str] = field(default_factory=list)
    test_audio: str = ""


@dataclass
class Result:
    """`fusion` is the one that made the scores, if any did. `breakdowns` has an entry for each --by.

    A result that `is_main` gets plots, breakdowns and intervals. The last two fields are only for a report.
    """

    system: str
    set: str
    scored: Scored
    measured: Measurement
    fusion: Fusion | None = None
    is_main: bool = True
    draws: Draws | None = None
    breakdowns: dict[str, Breakdown] = field(default_factory=dict)
    further_breakdowns: dict[str, Breakdown] = field(default_factory=dict)
    worst: list[WorstTrial] = field(default_factory=list)

    @cached_property
    def intervals(self) -> Intervals | None:
        return None if self.draws is None else intervals_of(self.draws)

    @property
    def title(self) -> str:
        return f"{self.system} {self.set}".strip()

    @property
    def strict_rates(self) -> dict[str, float | None] | None:
        """The error rates of the fusion's default operating point on this set."""
        point = self.fusion.operating_points.get(STRICT) if self.fusion else None
        scored = self.scored
        if point is None or not scored.are_trials:
            return None
        return error_rates(accepts(point, scored.scores, scored.asv, scored.cm), scored.labels)

    def warnings(self) -> list[str]:
        """A sentence for each kind of score that seems to point the wrong way."""
        kinds = {
            "cm": ("CM scores", "spoof"),
            "asv": ("ASV scores", "another speaker"),
            "scores": ("scores", "reject"),
        }
        found = self.measured.reversed
        if "cm" in found and self.scored.cm is self.scored.scores:
            found = [kind for kind in found if kind != "scores"]  # they are the same scores
        where = f"{self.system} on {self.set}" if self.set else self.system
        return [
            f"The {name} of {where} look reversed: higher seems to mean {meaning}; {HOW_TO_NEGATE}."
            for name, meaning in map(kinds.__getitem__, found)
        ]

    def as_json(self) -> dict[str, Any]:
        fields = self.measured.as_json()
        if rates := self.strict_rates:
            fields["strict"] = rates
        if self.intervals is not None:
            fields["intervals"] = self.intervals
        if self.breakdowns:
            fields["breakdowns"] = {by: _cells_as_json(cells) for by, cells in self.breakdowns.items()}
        return fields


def _cells_as_json(breakdown: Breakdown) -> list[dict[str, Any]]:
    cells = []
    for values, measured in breakdown.items():
        figures = {key: measured.figures.get(key) for key in BREAKDOWN_KEYS}
        cells.append({"values": list(values), **figures, "trials": dict(zip(TRIAL_LABELS, measured.counts))})
    return cells


def main_results(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.is_main]
