"""`evaluate` on any system's score file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.sidecar import fusion_beside
from sasvkit.kaldi.scores import Scores, read_scores
from sasvkit.kaldi.trials import Trials, read_key
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.tandem import AsvRates
from sasvkit.report.results import Result, UsedFile
from sasvkit.stages.conditions import Sources
from sasvkit.stages.evaluate import Request, ScoredList, Subject, evaluate

CM_ONLY_METRICS = {"dcf", "cllr", "tdcf"}


def _aligned(file: Scores, column: str, trials: Trials) -> np.ndarray:
    values = file.column(column)
    if trials is file.trials:
        return values
    if trials.enrol is None and file.trials.enrol is not None:
        file.require_one_score_an_utterance(values)
    return values[file.rows_for(trials)]


def _are_cm_scores(trials: Trials, scores: np.ndarray, metrics: Sequence[str]) -> bool:
    """Trial scores are a CM's if they ignore the enrolment. If no utterance repeats, the metrics must say so."""
    if set(metrics) == {"adcf"} or not Scores.ignores_enrolment(trials, scores):
        return False
    return len(trials.test.unique()) < len(trials) or bool(CM_ONLY_METRICS & set(metrics))


@dataclass
class Key:
    """It is read once for all score files, so it may be a pipe."""

    path: Path
    columns: str | None = None

    @cached_property
    def trials(self) -> Trials:
        return read_key(self.path, self.columns)


@dataclass
class ScoreFile:
    """`asv` and `cm` are files with the scores behind the fused ones, and `data` holds the conditions."""

    path: Path
    key: Key | None = None
    data: Path | None = None
    asv: Path | None = None
    cm: Path | None = None
    threshold: float | None = None
    columns: str | None = None

    @cached_property
    def fusion(self) -> Fusion | None:
        return fusion_beside(self.path)

    def _labelled_trials(self, file: Scores) -> Trials:
        trials = self.key.trials if self.key else file.trials
        if trials.labels is None:
            raise SasvkitError(f"{self.path} has no labels; give the trial list or key with --key.")
        left_out = len(file.trials) - len(trials)
        if left_out > 0 and len(file.trials.keys) == len(trials.keys):
            file.rows_for(trials)  # a key of another set is refused before anything is said
            log(f"{left_out} scores of {self.path} are not in {trials.path} and are left out.")
        return trials

    def _threshold(self, costs: CostModel) -> tuple[float, str] | None:
        if self.threshold is not None:
            return self.threshold, "given"
        if self.fusion:
            return self.fusion.actual_threshold(costs)
        return costs.bayes_threshold, "Bayes"

    def subject(self, metrics: Sequence[str], costs: CostModel) -> Subject:
        file = read_scores(self.path, self.columns)
        trials = self._labelled_trials(file)
        sources = Sources.beside(trials.path, self.data)
        by_utterance = trials.enrol is None or file.trials.enrol is None
        scores = _aligned(file, "cm" if by_utterance else "score", trials)

        def part_file(task: str, path: Path | None) -> Scores | None:
            if path:
                return read_scores(path, option=None)
            return file if task in file.columns else None

        asv, asv_rates = None, None
        asv_file = part_file("asv", self.asv)
        if asv_file and trials.enrol is not None and asv_file.trials.has_ids == trials.has_ids:
            asv = _aligned(asv_file, "asv", trials)
        elif asv_file and (self.asv or asv_file.trials.labels is not None):
            asv_rates = _rates_of_own_trials(asv_file)

        cm_file = part_file("cm", self.cm)
        cm = _aligned(cm_file, "cm", trials) if cm_file else None
        if cm is None and (by_utterance or _are_cm_scores(trials, scores, metrics)):
            cm, cm_file = scores, file

        track_1 = None
        if cm_file and trials.enrol is not None and cm_file.trials.enrol is None and cm_file.trials.labels is not None:
            all_scores = cm_file.column("cm")
            track_1 = ScoredList.of(cm_file.trials, sources, all_scores, cm=all_scores)

        listed = ScoredList.of(trials, sources, scores, asv, cm)
        set_name = self.key.path.name if self.key else ""
        threshold = self._threshold(costs)
        return Subject(self.path.name, set_name, listed, track_1, self.fusion, threshold, asv_rates, self._files())

    def _files(self) -> list[UsedFile]:
        paths = {"scores": self.path, "ASV scores": self.asv, "CM scores": self.cm, "key": self.key and self.key.path}
        return [UsedFile(role, path) for role, path in paths.items() if path]


def _rates_of_own_trials(file: Scores) -> AsvRates:
    """For t-DCF, from ASV scores that cannot be lined up with the CM's, as in ASVspoof 2019's files."""
    labels = file.trials.labels
    rates = None if labels is None else AsvRates.at_equal_error(Curve.of(file.column("asv"), labels))
    if rates is None:
        raise SasvkitError(
            f"{file.trials.path} cannot be matched with the key, so it needs its own target, nontarget and spoof "
            "labels; add them, or use a key with `enrol test label` lines."
        )
    return rates


def evaluate_file(file: ScoreFile, request: Request, report: Path | None) -> list[Result]:
    costs = request.costs_for(file.fusion)
    return evaluate([file.subject(request.metrics, costs)], request, costs, report)
