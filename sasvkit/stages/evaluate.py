"""`evaluate`: the one way from labelled scores to results. An experiment and plain files each feed it Subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sasvkit.base.console import log
from sasvkit.branches.interface import Branch
from sasvkit.fusion.fitted import Fusion
from sasvkit.kaldi.columns import encode
from sasvkit.kaldi.trials import Trials
from sasvkit.metrics.bootstrap import Intervals, cm_intervals, trial_intervals
from sasvkit.metrics.breakdown import Breakdown, break_down
from sasvkit.metrics.costs import DEFAULT_COSTS, CostModel
from sasvkit.metrics.measure import METRICS, Measurement, measure
from sasvkit.metrics.scored import Scored
from sasvkit.metrics.tandem import AsvRates
from sasvkit.report.results import Result
from sasvkit.stages.conditions import Conditions, condition_names

REPORT_DRAWS = 1000
REPORT_CONDITIONS = ("attack", "codec")


@dataclass
class ScoredList:
    """The scores of a labelled list, and where its conditions are found."""

    scored: Scored
    conditions: Conditions

    @classmethod
    def of(
        cls,
        trials: Trials,
        sources: list[Path],
        scores: np.ndarray,
        asv: np.ndarray | None = None,
        cm: np.ndarray | None = None,
    ) -> "ScoredList":
        assert trials.labels is not None
        are_trials = trials.enrol is not None
        utterances = encode(trials.test)[0] if are_trials and cm is not None else None
        return cls(Scored(trials.labels, scores, are_trials, asv, cm, utterances), Conditions(trials, sources))


@dataclass
class Subject:
    """One system's scores of one set.

    `track_1` has the utterances on which its CM is judged, if those are not just the trials' test utterances.
    `asv_rates` are for t-DCF, where they come from ASV scores that are no part of these trials.
    """

    system: str
    set: str
    trials: ScoredList
    track_1: ScoredList | None = None
    fusion: Fusion | None = None
    threshold: tuple[float, str] | None = None
    asv_rates: AsvRates | None = None


@dataclass
class Request:
    """What to measure. No `metrics` means all; `by` has the breakdowns, and `draws` is the bootstrap's size.

    Without `costs`, those of the fusion that made the scores are used, or else the default ones.
    """

    costs: CostModel | None = None
    metrics: Sequence[str] = ()
    by: Sequence[str] = ()
    draws: int | None = None
    asv_rates: AsvRates | None = None

    def costs_for(self, fusion: Fusion | None) -> CostModel:
        return self.costs or (fusion.costs if fusion else DEFAULT_COSTS)

    def completed_for_report(self, subject: Subject, is_main: bool) -> "Request":
        """A report is always complete, whatever the terminal shows."""
        if not is_main:
            return replace(self, metrics=())
        usual = [name for name in REPORT_CONDITIONS if subject.trials.conditions.has(name)]
        draws = REPORT_DRAWS if self.draws is None else self.draws
        return replace(self, metrics=(), by=list(dict.fromkeys([*self.by, *usual])), draws=draws)


def _intervals(subject: Subject, costs: CostModel, draws: int) -> Intervals:
    scored = subject.trials.scored
    speakers = subject.trials.conditions.speakers()
    intervals = trial_intervals(scored, speakers, costs, draws) if scored.are_trials else {}
    if subject.track_1:
        intervals |= cm_intervals(subject.track_1.scored, subject.track_1.conditions.speakers(), costs, draws)
    elif scored.cm is not None:
        intervals |= cm_intervals(scored, speakers, costs, draws)
    return intervals


def _break_down(listed: ScoredList, by: str, costs: CostModel) -> Breakdown:
    conditions = [listed.conditions.condition(name) for name in condition_names(by)]
    return break_down(listed.scored, conditions, costs)


def _breakdown(subject: Subject, by: str, costs: CostModel) -> Breakdown:
    cells = _break_down(subject.trials, by, costs)
    if subject.track_1 is None:
        return cells
    only_in_trials = set(subject.trials.conditions.trials.conditions) & set(condition_names(by))
    if not all(subject.track_1.conditions.has(name) for name in only_in_trials):
        return cells
    for values, of_track_1 in _break_down(subject.track_1, by, costs).items():
        cell = cells.setdefault(values, Measurement({}, [0, 0, 0], costs.name))
        cell.figures["cm_eer"] = of_track_1.figures.get("cm_eer")
    return dict(sorted(cells.items()))


def _result(subject: Subject, request: Request, costs: CostModel) -> Result:
    scored = subject.trials.scored
    measured = measure(
        scored,
        costs,
        request.metrics or list(METRICS),
        subject.threshold,
        request.asv_rates or subject.asv_rates,
        subject.track_1.scored if subject.track_1 else None,
    )
    result = Result(subject.system, subject.set, scored, measured, subject.fusion)
    if request.draws:
        result.intervals = _intervals(subject, costs, request.draws)
    result.breakdowns = {by: _breakdown(subject, by, costs) for by in request.by}
    return result


def evaluate(
    subjects: Sequence[Subject],
    request: Request,
    costs: CostModel,
    report: Path | None = None,
    branches: Sequence[Branch] = (),
) -> list[Result]:
    """Measure the subjects, and write a `report` with the `branches`' training curves.

    Only the fused system is broken down, unless there is none.
    """
    something_is_fused = any(subject.fusion for subject in subjects)
    results = []
    for subject in subjects:
        is_main = subject.fusion is not None or not something_is_fused
        own_request = request if is_main else replace(request, by=())
        if report:
            own_request = own_request.completed_for_report(subject, is_main)
        results.append(_result(subject, own_request, costs))
    if report:
        from sasvkit.report.pages import write_report  # matplotlib is slow to import

        write_report(report, results, branches)
        log(f"Wrote {report / 'RESULTS.md'} and {report / 'report.html'}")
    return results
