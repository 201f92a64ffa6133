"""`evaluate`: gathers labelled scores from files or an experiment, and measures them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import Record, read_record
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.freshness import Freshness
from sasvkit.experiment.fusion import SystemBranches, fused_stale_reason, fusion_stale_reason
from sasvkit.experiment.scored_set import SCORES, STAMP, scored_sets
from sasvkit.fusion.fitted import Fusion
from sasvkit.kaldi.scores import Scores, read_own_scores, read_scores
from sasvkit.kaldi.trials import Trials, read_key, read_trials
from sasvkit.metrics.bootstrap import intervals
from sasvkit.metrics.breakdown import Conditions, break_down
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.measure import METRICS, Scored, measure
from sasvkit.metrics.tandem import ORGANISERS_ASV_RATES
from sasvkit.stages.fuse import fusion_beside


@dataclass
class Result:
    system: str
    set: str
    scored: Scored
    sources: list[Path]
    fusion: Fusion | None = None
    values: Record = field(default_factory=dict)

    def measure(
        self,
        costs: CostModel,
        metrics: Sequence[str],
        by: Sequence[str] = (),
        draws: int = 0,
        asv_rates: tuple[float, ...] = ORGANISERS_ASV_RATES,
    ) -> None:
        conditions = Conditions(self.scored.trials, self.sources)
        self.values = measure(self.scored, costs, metrics or list(METRICS), asv_rates)
        if draws:
            self.values["intervals"] = intervals(self.scored, conditions.speakers(), costs, draws)
        if by:
            self.values["breakdowns"] = {name: break_down(self.scored, conditions, name, costs) for name in by}

    def usual_conditions(self) -> list[str]:
        return list(filter(Conditions(self.scored.trials, self.sources).has, ("attack", "codec")))


def _column(file: Scores, name: str, trials: Trials) -> np.ndarray:
    values = file.column(name)
    if trials is file.trials:
        return values
    if trials.enrol is None and file.trials.enrol is not None:
        file.require_one_score_an_utterance(values)
    return values[file.rows_for(trials)]


def from_files(
    path: Path,
    key: Path | None,
    parts: dict[str, Path | None],
    data: Path | None,
    metrics: Sequence[str],
    costs: CostModel,
    threshold: float | None,
    columns: str | None = None,
    key_columns: str | None = None,
) -> Result:
    """`parts` may name files with the ASV and the CM scores behind the fused ones."""
    file = read_scores(path, columns)
    trials = read_key(key, key_columns) if key else file.trials
    if trials.labels is None:
        raise SasvkitError(f"{path} has no labels; give the trial list or key with --key.")
    if len(file.trials) > len(trials) and len(file.trials.keys) == len(trials.keys):
        file.rows_for(trials)
        log(f"{len(file.trials) - len(trials)} scores of {path} are not in {key} and are left out.")
    only_cm = trials.enrol is None or file.trials.enrol is None
    scored = Scored(trials, _column(file, "cm" if only_cm else "score", trials))
    for name, other in parts.items():
        if other or name in file.columns:
            setattr(scored, name, _column(read_scores(other, option=None) if other else file, name, trials))
    if scored.cm is None and (only_cm or (set(metrics) != {"adcf"} and _is_cm(scored, metrics))):
        scored.cm = scored.scores
    fusion = fusion_beside(path)
    scored.threshold = (fusion and fusion.actual_threshold(costs)) or (costs.bayes_threshold, "Bayes")
    if threshold is not None:
        scored.threshold = threshold, "given"
    return Result(path.name, key.name if key else "", scored, [data or trials.path.parent], fusion)


def _is_cm(scored: Scored, metrics: Sequence[str]) -> bool:
    """Trial scores are a CM's if they ignore the enrolment; if no utterance is tested twice, only when asked."""
    if not Scores.ignores_enrolment(scored.trials, scored.scores):
        return False
    return len(scored.utterance_rows) < len(scored.scores) or bool({"dcf", "cllr", "tdcf"} & set(metrics))


def _labelled(experiment: Experiment, stamp: Record, folder: Path) -> tuple[Scored, list[Path]] | None:
    path = experiment.follow(stamp["trials"])
    trials = read_trials(path) if path.is_file() else None
    if trials is None or trials.labels is None:
        log(f"Left out {folder}: {path} {'is gone' if trials is None else 'has no labels'}.")
        return None
    sources = [experiment.follow(pointer) for pointer in stamp["data"]]
    return Scored(trials, _column(read_own_scores(folder / SCORES), "score", trials)), sources[:1] if len(
        sources
    ) == 1 else []


def _fused(experiment: Experiment, freshness: Freshness, costs: CostModel, faults: list[str]) -> Iterator[Result]:
    if (fusion := Fusion.read(experiment.fusion_path)) is None:
        return
    if fault := fusion_stale_reason(experiment, fusion, freshness):
        faults.append(f"{experiment.fusion_folder}: {fault}; run `sasvkit score` and `sasvkit fuse`.")
        return
    team = SystemBranches(experiment, experiment.branches(list(fusion.branches)), freshness)
    for name in scored_sets(experiment.fusion_folder):
        folder = experiment.fusion_folder / name
        if fault := fused_stale_reason(team, fusion, name):
            faults.append(f"{folder}: {fault}; run `sasvkit score` and `sasvkit fuse`.")
        elif found := _labelled(experiment, team.stamp(team.branches[0], name), folder):
            scored, sources = found
            scored.threshold = fusion.actual_threshold(costs)
            if team.cm:
                inputs = team.inputs(name)
                scored.asv, scored.cm = inputs.asv, inputs.cm
            yield Result(f"fusion ({fusion.method})", name, scored, sources, fusion)


def from_experiment(experiment: Experiment, names: list[str] | None, costs: CostModel) -> list[Result]:
    """Every labelled set of current scores: the fused ones and each branch's, or only the named branches'."""
    freshness, faults, branches = Freshness(experiment), list[str](), experiment.branches(names)
    results = [] if names else list(_fused(experiment, freshness, costs, faults))
    for branch in branches:
        for name in scored_sets(branch.folder):
            folder = branch.folder / name
            if fault := freshness.stale_reason(branch, name):
                faults.append(f"{folder}: {fault}; run `sasvkit score`.")
            elif found := _labelled(experiment, read_record(folder / STAMP), folder):
                found[0].cm = found[0].scores if branch.task == "cm" else None
                results.append(Result(branch.name, name, *found))
    if not results:
        remedy = f"stale {faults[-1]}" if faults else "run `sasvkit score` (stage 4) on a list with labels."
        raise SasvkitError(f"{experiment.root} has no current labelled scores: {remedy}")
    for fault in faults:
        log(f"Left out as stale: {fault}")
    return results
