"""`evaluate`: the one way from labelled scores to results. An experiment and plain files each feed it Subjects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.branches.interface import Branch
from sasvkit.fusion.fitted import Fusion
from sasvkit.kaldi.columns import encode
from sasvkit.kaldi.trials import Trials
from sasvkit.metrics.bootstrap import Draws, cm_draws, trial_draws
from sasvkit.metrics.breakdown import Breakdown, break_down
from sasvkit.metrics.costs import DEFAULT_COSTS, CostModel
from sasvkit.metrics.measure import METRICS, Measurement, measure
from sasvkit.metrics.ranges import value_order
from sasvkit.metrics.scored import Scored
from sasvkit.metrics.tandem import AsvRates
from sasvkit.report.comparison import Comparison
from sasvkit.report.results import Result, UsedFile
from sasvkit.stages.conditions import Conditions, Division, Sources, plain_name
from sasvkit.stages.worst_trials import worst_trials

USUAL_DRAWS = 1000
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
        sources: Sources,
        scores: np.ndarray,
        asv: np.ndarray | None = None,
        cm: np.ndarray | None = None,
    ) -> ScoredList:
        assert trials.labels is not None
        are_trials = trials.enrol is not None
        utterances = encode(trials.test)[0] if are_trials and cm is not None else None
        return cls(Scored(trials.labels, scores, are_trials, asv, cm, utterances), Conditions(trials, sources))


@dataclass
class Subject:
    """One system's scores of one set.

    `track_1` has the utterances on which its CM is judged, if those are not just the trials' test utterances.
    `asv_rates` are for t-DCF, where they come from ASV scores that are no part of these trials.
    `files` are what it was read from.
    """

    system: str
    set: str
    trials: ScoredList
    track_1: ScoredList | None = None
    fusion: Fusion | None = None
    threshold: tuple[float, str] | None = None
    asv_rates: AsvRates | None = None
    files: list[UsedFile] = field(default_factory=list)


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

    def completed_for_report(self, subject: Subject, is_main: bool) -> Request:
        """A report is always complete, whatever the terminal shows."""
        if not is_main:
            return replace(self, metrics=())
        usual = [name for name in REPORT_CONDITIONS if subject.trials.conditions.has(name)]
        draws = USUAL_DRAWS if self.draws is None else self.draws
        return replace(self, metrics=(), by=list(dict.fromkeys([*self.by, *usual])), draws=draws)


def _draws(subject: Subject, costs: CostModel, count: int) -> Draws:
    scored = subject.trials.scored
    speakers = subject.trials.conditions.speakers()
    draws = trial_draws(scored, speakers, costs, count) if scored.are_trials else {}
    if subject.track_1:
        draws |= cm_draws(subject.track_1.scored, subject.track_1.conditions.speakers(), costs, count)
    elif scored.cm is not None:
        draws |= cm_draws(scored, speakers, costs, count)
    return draws


def _break_down(listed: ScoredList, divisions: Sequence[Division], costs: CostModel) -> Breakdown:
    return break_down(listed.scored, [listed.conditions.condition(division) for division in divisions], costs)


def _breakdown(subject: Subject, divisions: Sequence[Division], costs: CostModel) -> Breakdown:
    cells = _break_down(subject.trials, divisions, costs)
    if subject.track_1 is None:
        return cells
    only_in_trials = [division.name for division in divisions if subject.trials.conditions.is_column(division.name)]
    if not all(subject.track_1.conditions.has(name) for name in only_in_trials):
        return cells
    for values, of_track_1 in _break_down(subject.track_1, divisions, costs).items():
        cell = cells.setdefault(values, Measurement({}, [0, 0, 0], costs.name))
        cell.figures["cm_eer"] = of_track_1.figures.get("cm_eer")
    return {values: cells[values] for values in sorted(cells, key=lambda values: [*map(value_order, values)])}


def _further_breakdowns(subject: Subject, done: Sequence[str], costs: CostModel) -> dict[str, Breakdown]:
    """By every other condition that can be found. Nobody asked for these, so a fault in one only leaves it out."""
    conditions = subject.trials.conditions
    breakdowns = {}
    for name in conditions.names():
        if name in map(plain_name, done):
            continue
        try:
            if subject.track_1:
                subject.track_1.conditions.require_quick(name)
            division = conditions.unasked_division(name)
            if division:
                breakdowns[name] = _breakdown(subject, [division], costs)
        except SasvkitError as error:
            log(f"The report has no table by {name} for {subject.system} {subject.set}".rstrip() + f": {error}")
    return breakdowns


def measure_subject(subject: Subject, request: Request, costs: CostModel, is_main: bool, for_report: bool) -> Result:
    """Only a subject that `is_main` is broken down."""
    if not is_main:
        request = replace(request, by=())
    if for_report:
        request = request.completed_for_report(subject, is_main)
    scored, conditions = subject.trials.scored, subject.trials.conditions
    measured = measure(
        scored,
        costs,
        request.metrics or list(METRICS),
        subject.threshold,
        request.asv_rates or subject.asv_rates,
        subject.track_1.scored if subject.track_1 else None,
    )
    result = Result(subject.system, subject.set, scored, measured, subject.fusion, is_main)
    if request.draws:
        result.draws = _draws(subject, costs, request.draws)
    result.breakdowns = {by: _breakdown(subject, conditions.divisions(by), costs) for by in request.by}
    if for_report and is_main:
        result.further_breakdowns = _further_breakdowns(subject, request.by, costs)
        result.worst = worst_trials(scored, conditions)
    return result


def write_report(
    folder: Path,
    subjects: Sequence[Subject],
    results: Sequence[Result],
    branches: Mapping[str, Branch],
    comparisons: Sequence[Comparison] = (),
) -> None:
    """`branches` are those behind the scores, by the names to show."""
    from sasvkit.report import pages  # matplotlib is slow to import

    files = list(dict.fromkeys(file for subject in subjects for file in subject.files))
    pages.write_report(folder, results, branches, files, comparisons)
    log(f"Wrote {folder / 'RESULTS.md'} and {folder / 'report.html'}")


def evaluate(
    subjects: Sequence[Subject],
    request: Request,
    costs: CostModel,
    report: Path | None = None,
    branches: Mapping[str, Branch] | None = None,
) -> list[Result]:
    """Measure the subjects, and write a `report`. The fused system is the main one, unless there is none."""
    something_is_fused = any(subject.fusion for subject in subjects)
    results = []
    for subject in subjects:
        is_main = subject.fusion is not None or not something_is_fused
        results.append(measure_subject(subject, request, costs, is_main, for_report=report is not None))
    if report:
        write_report(report, subjects, results, branches or {})
    return results
