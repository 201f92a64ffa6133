"""`info`: what an experiment holds, what is finished and what is stale."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sasvkit.base.config_file import load_saved_config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import CheckpointRecord, ParameterCounts
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import ModelSummary
from sasvkit.branches.kinds import open_branch
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.freshness import Freshness
from sasvkit.experiment.fusion import SystemBranches, fused_stale_reason, fusion_stale_reason
from sasvkit.experiment.scored_set import scored_sets
from sasvkit.fusion.fitted import Fusion
from sasvkit.report.fusion_tables import operating_point_table
from sasvkit.report.text_table import TextTable


@dataclass
class BranchStatus:
    """`scores` has the state of each scored set."""

    task: str
    state: str
    backbone: str | None = None
    layers: int | None = None
    parameters: dict[str, int] | None = None
    scores: dict[str, str] = field(default_factory=dict)
    model: ModelSummary | None = None


@dataclass
class FusionStatus:
    method: str
    branches: list[str]
    state: str
    operating_points: dict[str, Any]
    scores: dict[str, str]


@dataclass
class Status:
    """Its fields are those of `info --json`."""

    branches: dict[str, BranchStatus]
    fusion: FusionStatus | None


def _state(stale_reason: str) -> str:
    return f"stale: {stale_reason}" if stale_reason else "current"


def _branch_status(folder: BranchFolder, freshness: Freshness) -> BranchStatus:
    branch = open_branch(folder.path)
    if branch is None:
        found = BranchStatus(load_saved_config(folder.config_path).task, "unfinished")
    else:
        summary = branch.summary
        found = BranchStatus(
            task=branch.task,
            state=summary.state,
            backbone=summary.backbone.source if summary.backbone else None,
            layers=summary.backbone.depth if summary.backbone else 0,
            parameters=summary.parameters.model_dump() if summary.parameters else None,
            scores={name: _state(freshness.stale_reason(branch, name)) for name in scored_sets(folder.path)},
            model=summary.model,
        )
    if folder.checkpoint_path.is_file():
        step = CheckpointRecord.read_header(folder.checkpoint_path).progress.step
        found.state += f", training again at step {step}" if branch else f", at step {step}"
    return found


def _fusion_status(experiment: Experiment, fusion: Fusion, freshness: Freshness) -> FusionStatus:
    stale_reason = fusion_stale_reason(experiment, fusion, freshness)
    scores = dict.fromkeys(scored_sets(experiment.fusion_folder), _state(stale_reason))
    if not stale_reason:
        system = SystemBranches(experiment, experiment.branches(list(fusion.branches)), freshness)
        scores = {name: _state(fused_stale_reason(system, fusion, name)) for name in scores}
    points = {name: point.model_dump() for name, point in fusion.operating_points.items()}
    return FusionStatus(fusion.method, list(fusion.branches), _state(stale_reason), points, scores)


def status(experiment: Experiment) -> Status:
    folders = experiment.branch_folders()
    if not folders:
        raise SasvkitError(f"{experiment.root} holds no branch; train or import one (stage 3), or give --exp.")
    freshness = Freshness(experiment)
    branches = {folder.name: _branch_status(folder, freshness) for folder in folders}
    fusion = Fusion.read(experiment.fusion_path)
    return Status(branches, _fusion_status(experiment, fusion, freshness) if fusion else None)


def _branch_row(name: str, branch: BranchStatus) -> list[str]:
    backbone = f"{branch.backbone}, {branch.layers} layers" if branch.backbone else "-"
    if branch.model:
        backbone = branch.model.describe()
    sizes = ["-", "-", "-"]
    if branch.parameters:
        counts = ParameterCounts(**branch.parameters)
        sizes = [f"{counts.prompts:,}", f"{counts.head:,}", f"{counts.stored:,}"]
    return [name, branch.task, branch.state, backbone, *sizes]


def status_tables(experiment: Experiment, found: Status) -> Iterator[TextTable]:
    headers = ["Branch", "Task", "State", "Backbone or model", "Prompts", "Head", "Parameters"]
    rows = [_branch_row(name, branch) for name, branch in found.branches.items()]
    scores = {name: branch.scores for name, branch in found.branches.items()}
    note = "No fusion yet."
    if found.fusion:
        note = f"Fusion: {found.fusion.method} of {', '.join(found.fusion.branches)}; {found.fusion.state}."
        scores["fusion"] = found.fusion.scores
    yield TextTable("Branches", headers, rows, [note])
    score_rows = [[owner, name, state] for owner, states in scores.items() for name, state in states.items()]
    if score_rows:
        yield TextTable("Scores", ["Of", "Set", "State"], score_rows)
    fusion = Fusion.read(experiment.fusion_path)
    if fusion and fusion.operating_points:
        yield operating_point_table(fusion)
