"""The branches that make one system, and whether an experiment's fusion and fused scores are still current."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import FusedBranch, FusedStamp
from sasvkit.base.storage import file_digest
from sasvkit.branches.interface import Branch
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.freshness import Freshness
from sasvkit.experiment.scored_set import SCORES, STAMP, ScoredSet, scored_sets
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs
from sasvkit.kaldi.scores import Scores
from sasvkit.kaldi.trials import Trials


class SystemBranches:
    """Of the given branches, the ASV and CM ones; or else those of task sasv, which then stand under `asv`."""

    def __init__(self, experiment: Experiment, branches: Sequence[Branch], freshness: Freshness | None = None):
        self.experiment = experiment
        self.freshness = freshness or Freshness(experiment)
        self.asv = [branch for branch in branches if branch.task == "asv"]
        self.cm = [branch for branch in branches if branch.task == "cm"]
        integrated = [branch for branch in branches if branch.task == "sasv"]
        if integrated and not (self.asv and self.cm):
            self.asv, self.cm = integrated, []
        self.branches = [*self.asv, *self.cm]

    def scored(self, name: str) -> list[ScoredSet]:
        """Each branch's scores of a set."""
        return [ScoredSet(self.experiment, branch, name) for branch in self.branches]

    def stale_reason(self, name: str) -> str:
        """Why some branch's scores of a set cannot be used; empty if all can."""
        for branch in self.branches:
            if reason := self.freshness.stale_reason(branch, name):
                return f"{branch.folder / name}: {reason}"
        return ""

    @cached_property
    def sets(self) -> list[str]:
        """The sets that every branch has current scores of. There is at least one."""
        names = dict.fromkeys(name for branch in self.branches for name in scored_sets(branch.folder))
        reasons = {name: self.stale_reason(name) for name in names}
        current = [name for name in names if not reasons[name]]
        if not current:
            reason = next(iter(reasons.values()), "nothing is scored")
            raise SasvkitError(f"no set has current scores of all branches ({reason}); run `sasvkit score` (stage 4).")
        for reason in filter(None, reasons.values()):
            log(f"Left out {reason}; run `sasvkit score`.")
        return current

    def score_digests(self, name: str) -> dict[str, str | None]:
        return {scored.branch.name: scored.stamp.scores for scored in self.scored(name)}

    def describe(self, name: str) -> dict[str, FusedBranch]:
        """Each branch as it was when it scored a set."""
        described = {}
        for scored in self.scored(name):
            branch, cohort = scored.branch, scored.stamp.cohort
            cohort_name = cohort.name if cohort else None
            described[branch.name] = FusedBranch(task=branch.task, digest=branch.digest, cohort=cohort_name)
        return described

    def inputs(self, name: str) -> Inputs:
        """All branches' scores of a set. They have no labels if the trial list is gone."""
        scored = self.scored(name)
        files = {each.branch.name: each.scores() for each in scored}
        trials = scored[0].trials() or files[self.branches[0].name].trials
        asv = {branch.name: _aligned(files[branch.name], trials) for branch in self.asv}
        cm = {branch.name: _aligned(files[branch.name], trials) for branch in self.cm}
        return Inputs(trials, asv, cm)

    def track_1_inputs(self, name: str, members: Collection[str]) -> Inputs | None:
        """The scores that the CMs `members` gave to all of the set's `cm_trials`; None unless they all have."""
        files = {}
        for branch in self.cm:
            if branch.name in members:
                file = ScoredSet(self.experiment, branch, name).cm_scores()
                if file is None:
                    return None
                files[branch.name] = file
        utterances = next(iter(files.values())).trials
        return Inputs(utterances, {}, {member: _aligned(file, utterances) for member, file in files.items()})


def _aligned(file: Scores, trials: Trials) -> np.ndarray:
    return file.column()[file.rows_for(trials)]


def fusion_stale_reason(experiment: Experiment, fusion: Fusion, freshness: Freshness) -> str:
    """Why a stored fusion no longer holds; empty if it does. A packed system has no dev scores left to check."""
    dev = fusion.dev.name
    for name, known in fusion.branches.items():
        branch = experiment.find_branch(name)
        if branch is None or branch.digest != known.digest:
            return f"the branch {name} has changed"
        if dev is None:
            continue
        scored = ScoredSet(experiment, branch, dev)
        if not scored.exists:
            continue
        if scored.stamp.scores != fusion.dev.scores[name]:
            return f"{name} has scored {dev} anew"
        if reason := freshness.stale_reason(branch, dev):
            return f"for {name} on {dev}, {reason}"
    return ""


def current_fusion(experiment: Experiment) -> Fusion:
    """The stored fusion. One that is missing or stale is refused."""
    fusion = Fusion.read(experiment.fusion_path)
    remedy = "run `sasvkit score data/dev/trials` and `sasvkit fuse` (stages 4 and 5)."
    if fusion is None:
        raise SasvkitError(f"{experiment.root} has no fitted fusion or threshold; {remedy}")
    if reason := fusion_stale_reason(experiment, fusion, Freshness(experiment)):
        if fusion.dev.name not in (None, "dev"):
            remedy = f"score its dev list ({fusion.dev.name}) again and run `sasvkit fuse` (stages 4 and 5)."
        raise SasvkitError(f"{experiment.fusion_path} is stale, since {reason}; {remedy}")
    return fusion


def fused_stamp(system: SystemBranches, fusion: Fusion, name: str) -> FusedStamp:
    """The stamp that a set's fused scores have if they were made from the present fusion and scores."""
    scores = file_digest(system.experiment.fusion_folder / name / SCORES)
    return FusedStamp(fusion=fusion.digest, inputs=system.score_digests(name), scores=scores)


def fused_stale_reason(system: SystemBranches, fusion: Fusion, name: str) -> str:
    """Why a set's fused scores cannot be used; empty if they can."""
    if reason := system.stale_reason(name):
        return reason
    stamp = FusedStamp.read(system.experiment.fusion_folder / name / STAMP)
    return "" if stamp == fused_stamp(system, fusion, name) else "its inputs have changed"
