"""`fuse` in an experiment, and whether what it stored is still current."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import Record, file_digest, locked, read_record, write_record
from sasvkit.branches.interface import Branch
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.freshness import Freshness
from sasvkit.experiment.scored_set import SCORES, STAMP, scored_sets
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs, read_inputs
from sasvkit.fusion.rules import UNFUSED
from sasvkit.fusion.submissions import write_fused
from sasvkit.kaldi.trials import read_trials
from sasvkit.metrics.costs import DEFAULT_COSTS, CostModel


class SystemBranches:
    """The branches that make one system: ASV and CM ones, or else those of task sasv."""

    def __init__(self, experiment: Experiment, branches: Sequence[Branch], freshness: Freshness | None = None):
        self.experiment, self.freshness = experiment, freshness or Freshness(experiment)
        self.asv, self.cm, alone = ([b for b in branches if b.task == task] for task in ("asv", "cm", "sasv"))
        if alone and not (self.asv and self.cm):
            self.asv, self.cm = alone, []
        elif not (self.asv and self.cm):
            lacking = "cm" if self.asv else "asv"
            raise SasvkitError(
                f"fusion needs a branch of task {lacking} too; run `sasvkit train-branch --branch {lacking}`."
            )
        self.branches = [*self.asv, *self.cm]

    def stamp(self, branch: Branch, name: str) -> Record:
        return read_record(branch.folder / name / STAMP)

    def fault(self, name: str) -> str:
        faults = (
            f"{b.folder / name}: {fault}" for b in self.branches if (fault := self.freshness.stale_reason(b, name))
        )
        return next(faults, "")

    @cached_property
    def sets(self) -> list[str]:
        """The sets that every branch has current scores of."""
        names = dict.fromkeys(name for branch in self.branches for name in scored_sets(branch.folder))
        faults = {name: self.fault(name) for name in names}
        if all(faults.values()):
            reason = next(iter(faults.values()), "nothing is scored")
            raise SasvkitError(f"no set has current scores of all branches ({reason}); run `sasvkit score` (stage 4).")
        for fault in filter(None, faults.values()):
            log(f"Left out {fault}; run `sasvkit score`.")
        return [name for name in names if not faults[name]]

    def digests(self, name: str) -> dict[str, str | None]:
        return {branch.name: self.stamp(branch, name).get("scores") for branch in self.branches}

    def describe(self, name: str) -> dict[str, Record]:
        cohorts = {b.name: (self.stamp(b, name)["cohort"] or {}).get("name") for b in self.branches}
        return {b.name: {"task": b.task, "digest": b.digest, "cohort": cohorts[b.name]} for b in self.branches}

    def normalised(self, name: str) -> bool:
        kinds = {bool(self.stamp(branch, name)["cohort"]) for branch in self.asv}
        if len(kinds) > 1:
            raise SasvkitError(f"only some ASV branches scored {name} with --as-norm; score all of them alike.")
        return kinds.pop()

    def inputs(self, name: str) -> Inputs:
        path = self.experiment.follow(self.stamp(self.branches[0], name)["trials"])
        files = ([branch.folder / name / SCORES for branch in group] for group in (self.asv, self.cm))
        return read_inputs(next(files), next(files), read_trials(path) if path.is_file() else None, "logit")


def fusion_stale_reason(experiment: Experiment, fusion: Fusion, freshness: Freshness) -> str:
    """Why a stored fusion no longer holds; empty if it does. A packed system has no dev scores left to check."""
    for name, known in fusion.branches.items():
        branch, dev = experiment.find_branch(name), fusion.dev.get("name")
        if branch is None or branch.digest != known["digest"]:
            return f"the branch {name} has changed"
        if dev and (stamp := read_record(branch.folder / dev / STAMP)):
            if stamp["scores"] != fusion.dev["scores"][name]:
                return f"{name} has scored {dev} anew"
            if fault := freshness.stale_reason(branch, dev):
                return f"for {name} on {dev}, {fault}"
    return ""


def current_fusion(experiment: Experiment) -> Fusion:
    remedy = "run `sasvkit score data/dev/trials` and `sasvkit fuse` (stages 4 and 5)."
    if (fusion := Fusion.read(experiment.fusion_path)) is None:
        raise SasvkitError(f"{experiment.root} has no fitted fusion or threshold; {remedy}")
    if fault := fusion_stale_reason(experiment, fusion, Freshness(experiment)):
        raise SasvkitError(f"{experiment.fusion_path} is stale, since {fault}; {remedy}")
    return fusion


def fused_stale_reason(team: SystemBranches, fusion: Fusion, name: str) -> str:
    folder = team.experiment.fusion_folder / name
    made_from = {"fusion": fusion.digest, "inputs": team.digests(name), "scores": file_digest(folder / SCORES)}
    stamp = read_record(folder / STAMP)
    return team.fault(name) or (
        "" if all(stamp[key] == made_from[key] for key in made_from) else "its inputs have changed"
    )


def _fit(team: SystemBranches, method: str | None, dev: str, costs: CostModel | None) -> Fusion:
    stored = Fusion.read(team.experiment.fusion_path)
    stored = stored if stored and (stored.method == UNFUSED) == (not team.cm) else None
    method = method or (stored.method if stored else "product")
    costs = costs or (stored.costs if stored else DEFAULT_COSTS)
    if team.cm and method == UNFUSED:
        raise SasvkitError(f"--method {UNFUSED} is for a branch of task sasv; name it with --branch.")
    method = method if team.cm else UNFUSED
    reference = dev if dev in team.sets else team.sets[0]
    same = stored and (stored.method, stored.costs, stored.branches) == (method, costs, team.describe(reference))
    if dev not in team.sets and stored and same and stored.operating_points:  # as in a pack, which has no dev set
        return current_fusion(team.experiment)
    scores = team.inputs(dev).as_dev() if dev in team.sets else None
    fusion = Fusion.fit(method, scores, costs, team.normalised(reference))
    fusion.branches = team.describe(reference)
    if fusion.operating_points:
        fusion.dev |= {"name": dev, "scores": team.digests(dev)}
    else:
        log(f"No threshold is fitted: that needs scores of {dev}, with target, nontarget and spoof labels.")
    return fusion


def fuse_experiment(
    team: SystemBranches, method: str | None, dev: str, costs: CostModel | None, format_name: str
) -> tuple[Fusion, list[Path]]:
    root, written = team.experiment.fusion_folder, list[Path]()
    first, *others = team.sets
    if unlike := [name for name in others if team.describe(name) != team.describe(first)]:
        raise SasvkitError(f"{unlike[0]} and {first} were scored with different --as-norm settings; score them alike.")
    fusion = _fit(team, method, dev, costs)
    results = {}
    for name in team.sets:
        inputs = team.inputs(name)
        results[name] = inputs, fusion.apply(inputs.asv, inputs.cm)
    with locked(root):
        fusion.write(team.experiment.fusion_path)
        for name, (inputs, scores) in results.items():
            with locked(folder := root / name):
                for old in folder.glob("submission-*.tsv"):
                    old.unlink()
                targets = {"kaldi": folder / SCORES}
                targets.setdefault(format_name, folder / f"submission-{format_name}.tsv")
                for kind, path in targets.items():
                    write_fused(path, kind, inputs, scores, has_parts=bool(team.cm))
                made_from = {
                    "fusion": fusion.digest,
                    "inputs": team.digests(name),
                    "scores": file_digest(folder / SCORES),
                }
                write_record(folder / STAMP, made_from)
                written += targets.values()
    return fusion, written
