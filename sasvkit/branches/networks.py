"""Loads trained branches into torch. Branches on one backbone share one copy of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from sasvkit.audio.windows import Windowing
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo, TrainedRecord
from sasvkit.branches.exported import load_export
from sasvkit.branches.interface import Embedder
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.trained import TrainedFiles
from sasvkit.models.backbone import Backbone
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.pooling import WindowOutputs


class NetworkEmbedder(Embedder):
    def __init__(self, runner: NetworkRunner, names: Sequence[str]) -> None:
        self.runner = runner
        self.names = names
        self.precision = runner.runtime.precision
        self.max_pause = runner.windowing.max_pause
        self.reads_filterbanks = not runner.windowing.waveform

    def __call__(self, signals: Iterable[np.ndarray], names: Sequence[str]) -> dict[str, WindowOutputs]:
        return self.runner(signals, names)


def load_network(branch: TrainedFiles) -> BranchNetwork:
    record, arrays = TrainedRecord.read_with_arrays(branch.files.weights_path)
    with torch.random.fork_rng(devices=[]):  # building it draws random weights, and the caller's seed is not ours
        network = BranchNetwork(branch.config, record.backbone, record.width)
    try:
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
    except RuntimeError:
        raise SasvkitError(
            f"{branch.files.config_path} does not describe the weights beside it; undo its edits."
        ) from None
    return network.eval()


@dataclass
class BackboneGroup:
    """Branches whose backbones are the first layers of one model. `backbone` is the deepest of them."""

    backbone: BackboneInfo | None
    branches: list[TrainedFiles]

    def serves(self, other: BackboneInfo | None) -> bool:
        if self.backbone is None or other is None:
            return False
        return self.backbone.fingerprints[: other.depth + 1] == other.fingerprints


def group_by_backbone(branches: Iterable[TrainedFiles]) -> list[BackboneGroup]:
    def depth(branch: TrainedFiles) -> int:
        return branch.record.backbone.depth if branch.record.backbone else 0

    groups: list[BackboneGroup] = []
    for branch in sorted(branches, key=depth, reverse=True):
        fitting = [group for group in groups if group.serves(branch.record.backbone)]
        if fitting:
            fitting[0].branches.append(branch)
        else:
            groups.append(BackboneGroup(branch.record.backbone, [branch]))
    return groups


def _load_from(source: str, info: BackboneInfo, user: Path, runtime: Runtime) -> Backbone:
    backbone = load_backbone(source, info.revision, info.depth, runtime)
    if backbone.info.fingerprints != info.fingerprints:
        raise SasvkitError(
            f"{user} was trained on another backbone than the one now at {backbone.info.source}; "
            "give the right one with --backbone, or train the branch again."
        )
    return backbone


def load_group_backbone(
    group: BackboneGroup, groups: Sequence[BackboneGroup], given: Sequence[str], runtime: Runtime
) -> Backbone:
    """The backbone that `group` was trained on. A `given` source replaces only the backbone whose weights it has."""
    info, user = group.backbone, group.branches[0].folder
    assert info is not None
    if len(given) == 1 and sum(other.backbone is not None for other in groups) == 1:
        return _load_from(given[0], info, user, runtime)
    for source in given:
        with suppress(SasvkitError):  # it may be meant for another group
            return _load_from(source, info, user, runtime)
    if Path(info.source).is_absolute() and not Path(info.source).is_dir():
        raise SasvkitError(f"{user} needs the backbone {info.source}, which is gone; give it with --backbone.")
    return _load_from(info.source, info, user, runtime)


def load_embedders(
    wanted: Sequence[TrainedFiles], others: Sequence[TrainedFiles], options: ModelOptions
) -> list[Embedder]:
    """One embedder for each set of branches that read the same windows through the same backbone."""
    runtime = Runtime.choose(options.device, options.precision, options.compile or False)
    groups = group_by_backbone([*wanted, *others])
    embedders: list[Embedder] = []
    for group in groups:
        if not any(branch in wanted for branch in group.branches):
            continue
        backbone, prompts = None, None
        if group.backbone and runtime.precision == "int8":
            backbone, prompts = load_export(group.backbone, group.branches)
        elif group.backbone:
            backbone = load_group_backbone(group, groups, options.backbones, runtime)
        by_windowing: dict[Windowing, dict[str, BranchNetwork]] = defaultdict(dict)
        for branch in group.branches:
            network = load_network(branch)
            if options.keep_pauses:
                network.windowing = replace(network.windowing, max_pause=None)
            by_windowing[network.windowing][branch.name] = network
        for networks in by_windowing.values():
            embedders.append(NetworkEmbedder(NetworkRunner(networks, backbone, runtime, prompts), list(networks)))
    return embedders
