"""`evaluate` on an experiment: every labelled set of current scores."""

from functools import cached_property
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.branches.interface import Branch
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.freshness import Freshness
from sasvkit.experiment.fusion import SystemBranches, fused_stale_reason, fusion_stale_reason
from sasvkit.experiment.scored_set import SCORES, ScoredSet, scored_sets
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.thresholds import cheapest_threshold
from sasvkit.kaldi.scores import Scores
from sasvkit.kaldi.trials import read_key
from sasvkit.metrics.costs import DEFAULT_COSTS, CostModel
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.tandem import AsvRates
from sasvkit.report.results import Result, UsedFile
from sasvkit.stages.conditions import Sources
from sasvkit.stages.evaluate import Request, ScoredList, Subject, evaluate
from sasvkit.stages.trial_audio import TrialAudio


def _used_files(scored: ScoredSet, scores: Path) -> list[UsedFile]:
    audio_lists = [UsedFile("audio list", folder / "wav.scp") for folder in scored.data_folders]
    return [UsedFile("trials", scored.trials_path), *audio_lists, UsedFile("scores", scores)]


def _track_1(system: SystemBranches, name: str, audio: TrialAudio, fusion: Fusion | None = None) -> ScoredList | None:
    """The CM's scores of all utterances in the set's `cm_trials`, with their labels, if the set has such a list."""
    path = system.scored(name)[0].cm_trials_path
    if path is None:
        return None
    members = fusion.members("cm") if fusion else [system.cm[0].name]
    utterances = system.track_1_inputs(name, members)
    if utterances is None:
        log(f"Not all of {path} is scored by {', '.join(members)}; the CM is judged on the trials' utterances.")
        return None
    scores = fusion.join("cm", utterances.cm) if fusion else utterances.cm[members[0]]
    key = read_key(path, option=None)
    scores = scores[Scores(utterances.trials, {}).rows_for(key)]
    return ScoredList.of(key, Sources([path.parent], audio), scores, cm=scores)


class ExperimentScores:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.freshness = Freshness(experiment)
        self.stored_fusion = Fusion.read(experiment.fusion_path)
        self._stale: list[str] = []  # what is left out, each with its remedy
        self._asv_rates: dict[str, AsvRates | None] = {}
        self._audio: dict[TrialAudio, TrialAudio] = {}  # so that all branches share what is found out about it

    @cached_property
    def _fusion_stale_reason(self) -> str:
        assert self.stored_fusion
        return fusion_stale_reason(self.experiment, self.stored_fusion, self.freshness)

    def _system(self, branches: list[Branch]) -> SystemBranches:
        return SystemBranches(self.experiment, branches, self.freshness)

    def _sources(self, scored: ScoredSet) -> Sources:
        """A list that draws on several sets has no one folder with its conditions."""
        folders = scored.data_folders
        audio = TrialAudio(tuple(folders), (self.experiment.follow(scored.stamp.base), scored.trials_path.parent))
        return Sources(folders if len(folders) == 1 else [], self._audio.setdefault(audio, audio))

    def _labelled(self, system: SystemBranches, name: str, folder: Path) -> Inputs | None:
        inputs = system.inputs(name)
        if inputs.trials.labels is not None:
            return inputs
        path = system.scored(name)[0].trials_path
        log(f"Left out {folder}: {path} {'has no labels' if path.is_file() else 'is gone'}.")
        return None

    def fused(self, costs: CostModel) -> list[Subject]:
        fusion, remedy = self.stored_fusion, "run `sasvkit score` and `sasvkit fuse`."
        if fusion is None:
            return []
        if self._fusion_stale_reason:
            self._stale.append(f"{self.experiment.fusion_folder}: {self._fusion_stale_reason}; {remedy}")
            return []
        system = self._system(self.experiment.branches(list(fusion.branches)))
        subjects = []
        for name in scored_sets(self.experiment.fusion_folder):
            folder = self.experiment.fusion_folder / name
            if reason := fused_stale_reason(system, fusion, name):
                self._stale.append(f"{folder}: {reason}; {remedy}")
            elif inputs := self._labelled(system, name, folder):
                subjects.append(self._fused_subject(system, fusion, name, inputs))
        threshold = fusion.actual_threshold(costs) or _best_on_dev(subjects, fusion, costs)
        for subject in subjects:
            subject.threshold = threshold
        return subjects

    def _fused_subject(self, system: SystemBranches, fusion: Fusion, name: str, inputs: Inputs) -> Subject:
        """The fused scores are computed again, which is quicker than reading them and gives the same."""
        title, scored = f"fusion ({fusion.method})", system.scored(name)[0]
        sources = self._sources(scored)
        files = _used_files(scored, self.experiment.fusion_folder / name / SCORES)
        asv, cm = fusion.joined(inputs)
        scores = fusion.apply(asv, cm)
        if not system.cm:
            return Subject(title, name, ScoredList.of(inputs.trials, sources, scores), fusion=fusion, files=files)
        self._asv_rates[name] = AsvRates.at_equal_error(Curve.of(asv, inputs.labels))
        listed = ScoredList.of(inputs.trials, sources, scores, asv, cm)
        return Subject(title, name, listed, _track_1(system, name, sources.audio, fusion), fusion, files=files)

    def _speaker_error_rates(self, name: str) -> AsvRates | None:
        """For a CM's t-DCF on a set: the rates of the fusion's ASV score, or else of the first ASV branch's."""
        fusion = self.stored_fusion
        branches = [branch for branch in self.experiment.finished_branches() if branch.task == "asv"]
        if fusion and fusion.has_cm and not self._fusion_stale_reason:
            branches = [branch for branch in branches if branch.name in fusion.branches]
        else:
            branches, fusion = branches[:1], None
        system = self._system(branches)
        if not branches or system.stale_reason(name):
            return None
        inputs = system.inputs(name)
        scores = fusion.join("asv", inputs.asv) if fusion else inputs.asv[branches[0].name]
        return AsvRates.at_equal_error(Curve.of(scores, inputs.labels))

    def _branch_subject(self, branch: Branch, name: str, inputs: Inputs) -> Subject:
        scored = ScoredSet(self.experiment, branch, name)
        sources = self._sources(scored)
        files = _used_files(scored, scored.folder / SCORES)
        if branch.task != "cm":
            listed = ScoredList.of(inputs.trials, sources, inputs.asv[branch.name])
            return Subject(branch.name, name, listed, files=files)
        scores = inputs.cm[branch.name]
        listed = ScoredList.of(inputs.trials, sources, scores, cm=scores)
        if name not in self._asv_rates:
            self._asv_rates[name] = self._speaker_error_rates(name)
        track_1 = _track_1(self._system([branch]), name, sources.audio)
        return Subject(branch.name, name, listed, track_1, asv_rates=self._asv_rates[name], files=files)

    def of_branch(self, branch: Branch) -> list[Subject]:
        subjects = []
        for name in scored_sets(branch.folder):
            folder = branch.folder / name
            if reason := self.freshness.stale_reason(branch, name):
                self._stale.append(f"{folder}: {reason}; run `sasvkit score`.")
            elif inputs := self._labelled(self._system([branch]), name, folder):
                subjects.append(self._branch_subject(branch, name, inputs))
        return subjects

    def subjects(self, branch_names: list[str] | None, costs: CostModel) -> list[Subject]:
        """The fused scores and each branch's, or only the named branches'. There is at least one."""
        branches = self.experiment.branches(branch_names)
        subjects = [] if branch_names else self.fused(costs)
        for branch in branches:
            subjects += self.of_branch(branch)
        return self.require_some(subjects)

    def require_some(self, subjects: list[Subject]) -> list[Subject]:
        """The subjects, after saying what was left out of them."""
        if not subjects:
            remedy = "run `sasvkit score` (stage 4) on a list with labels."
            if self._stale:
                remedy = f"stale {self._stale[-1]}"
            raise SasvkitError(f"{self.experiment.root} has no current labelled scores: {remedy}")
        for stale in self._stale:
            log(f"Left out as stale: {stale}")
        return subjects


def _best_on_dev(subjects: list[Subject], fusion: Fusion, costs: CostModel) -> tuple[float, str] | None:
    """Dev's best threshold under other costs than the fusion's own."""
    if not fusion.operating_points or not fusion.checks_spoofs:
        return None
    for subject in subjects:
        if subject.set == fusion.dev.name:
            dev = subject.trials.scored
            return cheapest_threshold(Curve.of(dev.scores, dev.labels), costs), "dev"
    return None


def evaluate_experiment(
    experiment: Experiment, branch_names: list[str] | None, request: Request, report: Path | None
) -> list[Result]:
    """Without `report`, the experiment's own is written. A partial evaluation never replaces it."""
    scores = ExperimentScores(experiment)
    costs = request.costs_for(scores.stored_fusion)
    subjects = scores.subjects(branch_names, costs)
    if report is None:
        report = experiment.root / "report"
        own_costs = scores.stored_fusion.costs if scores.stored_fusion else DEFAULT_COSTS
        is_partial = branch_names or request.draws == 0 or request.asv_rates or costs.weights != own_costs.weights
        if is_partial and (report / "RESULTS.md").exists():
            log(f"Left {report} as it is; for a report of these results, give --report.")
            report = None
    branches = {branch.name: branch for branch in experiment.branches(branch_names)}
    return evaluate(subjects, request, costs, report, branches)


def fused_results(experiment: Experiment, fusion: Fusion) -> list[Result]:
    """The main figures of the fused system on each labelled set. A pack has none."""
    subjects = ExperimentScores(experiment).fused(fusion.costs)
    return evaluate(subjects, Request(metrics=["adcf", "eer"]), fusion.costs)
