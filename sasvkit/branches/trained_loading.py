"""Stored branches → embedders. Branches on one backbone share one copy of it."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch

from sasvkit.audio.windows import Windowing
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import read_arrays
from sasvkit.experiment.folder import StoredBranch
from sasvkit.models.backbone import Backbone, BackboneInfo
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime


def backbone_of(stored: StoredBranch) -> BackboneInfo | None:
    return BackboneInfo(**stored.record["backbone"]) if stored.record["backbone"] else None


def load_branch(stored: StoredBranch) -> BranchNetwork:
    weights = {name: torch.from_numpy(array) for name, array in read_arrays(stored.weights_path)[0].items()}
    with torch.random.fork_rng(devices=[]):  # building it draws random weights, and the caller's seed is not ours
        branch = BranchNetwork(stored.config, backbone_of(stored), stored.record["width"])
    try:
        branch.load_state_dict(weights)
    except RuntimeError:
        raise SasvkitError(f"{stored.config_path} does not describe the weights beside it; undo its edits.") from None
    return branch.eval()


def by_backbone(stored: Sequence[StoredBranch]) -> list[tuple[BackboneInfo | None, list[StoredBranch]]]:
    """Groups whose backbones are the first layers of one model, each with its deepest one."""
    groups: list[tuple[BackboneInfo | None, list[StoredBranch]]] = []
    for branch in sorted(stored, key=lambda branch: -len(branch.marks)):
        marks = branch.marks
        group = next(
            (members for info, members in groups if info and marks and info.marks[: len(marks)] == marks), None
        )
        if group is None:
            groups.append((backbone_of(branch), [branch]))
        else:
            group.append(branch)
    return groups


def load_same_backbone(info: BackboneInfo, source: str | None, runtime: Runtime, user: StoredBranch) -> Backbone:
    """The backbone that `user` was trained on, from `source` if it has moved."""
    if not source and Path(info.source).is_absolute() and not Path(info.source).is_dir():
        raise SasvkitError(f"{user.folder} needs the backbone {info.source}, which is gone; give it with --backbone.")
    backbone = load_backbone(source or info.source, info.revision, info.depth, runtime)
    if backbone.info.marks != info.marks:
        raise SasvkitError(
            f"{user.folder} was trained on another backbone than the one now at {backbone.info.source}; "
            "give the right one with --backbone, or train the branch again."
        )
    return backbone


def load_embedders(stored: Sequence[StoredBranch], runtime: Runtime, source: str | None = None) -> list[NetworkRunner]:
    """One embedder for each set of branches that read the same windows through the same backbone."""
    embedders = []
    for info, members in by_backbone(stored):
        backbone, prompts = None, None
        if info and runtime.precision == "int8":
            from sasvkit.branches.exported import load_export

            backbone, prompts = load_export(info, members)
        elif info:
            backbone = load_same_backbone(info, source, runtime, members[0])
        groups: dict[Windowing, dict[str, BranchNetwork]] = defaultdict(dict)
        for member in members:
            branch = load_branch(member)
            groups[branch.windowing][member.name] = branch
        embedders += [NetworkRunner(branches, backbone, runtime, prompts) for branches in groups.values()]
    return embedders
