"""`evaluate` on several score files or experiments, which it compares on the same trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.branches.interface import Branch
from sasvkit.experiment.folder import Experiment
from sasvkit.fusion.fitted import Fusion
from sasvkit.metrics.costs import DEFAULT_COSTS, CostModel
from sasvkit.report.comparison import Comparison, Runs
from sasvkit.stages.evaluate import USUAL_DRAWS, Request, Subject, measure_subject, write_report
from sasvkit.stages.evaluate_experiment import ExperimentScores
from sasvkit.stages.evaluate_files import ScoreFile
from sasvkit.stages.same_trials import OtherTrialsError, on_the_same_trials
from sasvkit.stages.seeds import Making, seed_groups

FUSED = ""  # stands for the fused system among the names of branches


@dataclass
class Lineup:
    """Subjects on the same trials. Those with the same entry in `systems` are runs of that system."""

    subjects: list[Subject]
    systems: Sequence[str]


def _numbered(names: Sequence[str]) -> list[str]:
    """The names, with a number after each one that recurs."""
    return [
        f"{name} #{names[: position + 1].count(name)}" if names.count(name) > 1 else name
        for position, name in enumerate(names)
    ]


def _renamed(subjects: Sequence[Subject], names: Sequence[str]) -> list[Subject]:
    return [replace(subject, system=name) for subject, name in zip(subjects, names)]


def _common_costs(request: Request, fusions: Sequence[Fusion | None]) -> CostModel:
    own = {fusion.costs.weights: fusion.costs for fusion in fusions if fusion}
    if request.costs is None and len(own) > 1:
        names = " and ".join(costs.name for costs in own.values())
        raise SasvkitError(f"the systems were fused for different costs ({names}); choose one with --cost-model.")
    return request.costs or next(iter(own.values()), DEFAULT_COSTS)


def _compare(
    lineups: Sequence[Lineup], request: Request, costs: CostModel, report: Path | None, branches: Mapping[str, Branch]
) -> list[Comparison]:
    request = replace(request, draws=USUAL_DRAWS if request.draws is None else request.draws)
    comparisons = []
    for lineup in lineups:
        results = [
            measure_subject(subject, request, costs, is_main=True, for_report=report is not None)
            for subject in lineup.subjects
        ]
        systems = {name: Runs(name, []) for name in lineup.systems}
        for name, result in zip(lineup.systems, results):
            systems[name].results.append(result)
        comparisons.append(Comparison(results, list(systems.values())))
    if report:
        subjects = [subject for lineup in lineups for subject in lineup.subjects]
        results = [result for comparison in comparisons for result in comparison.results]
        write_report(report, subjects, results, branches, comparisons)
    return comparisons


def compare_files(
    files: Sequence[ScoreFile], names: Sequence[str], request: Request, report: Path | None
) -> list[Comparison]:
    """Files that are given the same name are runs of one system. Without `names`, each goes by its path."""
    costs = _common_costs(request, [file.fusion for file in files])
    shown = _numbered(names or [str(file.path) for file in files])
    subjects = _renamed([file.subject(request.metrics, costs) for file in files], shown)
    try:
        lineup = Lineup(on_the_same_trials(subjects), names or shown)
    except OtherTrialsError as reason:
        raise SasvkitError(
            f"{reason}; score the same list with each, or give a --key of trials that all have."
        ) from None
    return _compare([lineup], request, costs, report, {})


class _Entrant:
    """An experiment's subjects by part and set. A part is a branch's name, or FUSED."""

    def __init__(self, scores: ExperimentScores, branch_names: list[str] | None, costs: CostModel) -> None:
        self.experiment = scores.experiment
        if scores.stored_fusion and not branch_names:
            subjects = scores.require_some(scores.fused(costs))
        else:
            subjects = scores.subjects(branch_names, costs)
        self.subjects = {(FUSED if subject.fusion else subject.system, subject.set): subject for subject in subjects}

    def branches(self, part: str, set_name: str) -> list[Branch]:
        fusion = self.subjects[part, set_name].fusion
        return self.experiment.branches(list(fusion.branches) if fusion else [part])

    def making(self, part: str, set_name: str) -> Making:
        fusion = self.subjects[part, set_name].fusion
        return Making.of(self.experiment, self.branches(part, set_name), fusion, set_name)


def _require_all_or_none_fused(opened: Sequence[ExperimentScores]) -> None:
    unfused = [scores.experiment.root for scores in opened if scores.stored_fusion is None]
    if 0 < len(unfused) < len(opened):
        raise SasvkitError(
            f"{unfused[0]} has no fusion to compare; run `sasvkit fuse --exp {unfused[0]}`, or compare a --branch."
        )


def _lineup(entrants: Sequence[_Entrant], part: str, set_name: str, names: Sequence[str]) -> Lineup:
    for entrant in entrants:
        if (part, set_name) not in entrant.subjects:
            what = f"scores of {part}" if part else "fused scores"
            raise OtherTrialsError(f"{entrant.experiment.root} has no current {what} for it")
    suffix = f"/{part}" if part else ""
    shown = [name + suffix for name in _names_to_show(entrants, names)]
    subjects = on_the_same_trials(_renamed([entrant.subjects[part, set_name] for entrant in entrants], shown))
    if names:
        return Lineup(subjects, [name + suffix for name in names])
    groups = seed_groups([entrant.making(part, set_name) for entrant in entrants])
    return Lineup(subjects, [shown[first] for first in groups])


def _names_to_show(entrants: Sequence[_Entrant], names: Sequence[str]) -> list[str]:
    return _numbered(names or [str(entrant.experiment.root) for entrant in entrants])


def compare_experiments(
    experiments: Sequence[Experiment],
    names: Sequence[str],
    branch_names: list[str] | None,
    request: Request,
    report: Path | None,
) -> list[Comparison]:
    """One comparison of the fused systems, or of each named branch, on each set that all have scored.

    Without `names`, runs that differ only by seed are found from their settings. No experiment is changed.
    """
    for experiment in experiments:
        experiment.branches(branch_names)  # a misspelt folder or branch is refused first
    opened = [ExperimentScores(experiment) for experiment in experiments]
    if not branch_names:
        _require_all_or_none_fused(opened)
    costs = _common_costs(request, [scores.stored_fusion for scores in opened])
    entrants = [_Entrant(scores, branch_names, costs) for scores in opened]

    # Eval comes first. Dev comes last, since the systems were fitted on it.
    pairs = {pair for entrant in entrants for pair in entrant.subjects}
    lineups, reasons = [], []
    branches: dict[str, Branch] = {}
    for part, set_name in sorted(pairs, key=lambda pair: (pair[1] != "eval", pair[1] == "dev", pair[1], pair[0])):
        try:
            lineups.append(_lineup(entrants, part, set_name, names))
        except OtherTrialsError as reason:
            reasons.append(f"{set_name}: {reason}")
            continue
        for entrant, name in zip(entrants, _names_to_show(entrants, names)):
            branches |= {f"{name}/{branch.name}": branch for branch in entrant.branches(part, set_name)}
    if not lineups:
        raise SasvkitError(f"no set can be compared ({reasons[0]}); score the same list in each experiment.")
    for reason_text in reasons:
        log(f"Left out {reason_text}.")
    return _compare(lineups, request, costs, report, branches)
