"""Loads trained branches into torch. Branches on one backbone share one copy of it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from sasvkit.audio.windows import Windowing
from sasvkit.base.config import Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo, TrainedRecord
from sasvkit.branches.interface import Embedder
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.probes import probes_agree
from sasvkit.branches.trained import TrainedFiles
from sasvkit.models.backbone import Backbone
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import BranchNetwork
from sasvkit.models.probing import probe_embeddings
from sasvkit.models.runtime import Runtime
from sasvkit.models.tuned_weights import TunedWeights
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


def read_weights(branch: TrainedFiles) -> dict[str, torch.Tensor]:
    _, arrays = TrainedRecord.read_with_arrays(branch.files.weights_path)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def build_network(branch: TrainedFiles, config: Config, allow_code: bool) -> BranchNetwork:
    """The network that `config` describes, with the branch's weights."""
    record, weights = branch.record, read_weights(branch)
    with torch.random.fork_rng(devices=[]):  # building it draws random weights, and the caller's seed is not ours
        network = BranchNetwork(config, record.backbone, record.width, allow_code)
    if record.tuned_from is not None:
        tuned = {name: weight for name, weight in weights.items() if name.startswith("tuned.")}
        network.tuned = TunedWeights({name.removeprefix("tuned."): weight for name, weight in tuned.items()})
    try:
        network.load_state_dict(weights)
    except RuntimeError:
        if "head" in config.own_classes():
            raise _changed_head(branch) from None
        raise SasvkitError(
            f"{branch.files.config_path} does not describe the weights beside it; undo its edits."
        ) from None
    return network.eval()


def _changed_head(branch: TrainedFiles) -> SasvkitError:
    return SasvkitError(
        f"{branch.config.model.head} or its settings have changed since {branch.folder} was trained; "
        "restore them, or train the branch again with --overwrite."
    )


def load_network(branch: TrainedFiles, allow_code: bool = False) -> BranchNetwork:
    if not branch.may_be_built(allow_code):
        raise SasvkitError(
            f"the branch {branch.folder} runs the Python code {branch.config.model.head}, and was not trained by you "
            "in this place. If you trust that code, add --allow-code (in Python, allow_code=True)."
        )
    network = build_network(branch, branch.config, allow_code=True)
    probe = np.array(branch.record.probe, np.float32)
    if len(probe) and not probes_agree(probe, probe_embeddings(network).ravel()):
        raise _changed_head(branch)
    return network


@dataclass
class BackboneGroup:
    """Branches whose backbones are the first layers of one model. `backbone` is the deepest of them."""

    backbone: BackboneInfo | None
    branches: list[TrainedFiles]

    def serves(self, other: BackboneInfo | None) -> bool:
        if self.backbone is None or other is None:
            return False
        return self.backbone.fingerprints[: other.depth + 1] == other.fingerprints

    def by_weights(self) -> list[BackboneGroup]:
        """The branches that keep the backbone frozen, together, and each tuned one alone with its own backbone."""
        frozen = [branch for branch in self.branches if branch.record.tuned_from is None]
        tuned = [[branch] for branch in self.branches if branch not in frozen]
        return [BackboneGroup(branches[0].own_backbone, branches) for branches in [frozen, *tuned] if branches]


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


def _embedders_of(
    group: BackboneGroup, shared: Backbone | None, runtime: Runtime, options: ModelOptions
) -> list[Embedder]:
    """One for each way of cutting windows. `group` is one of `by_weights`."""
    networks = {branch.name: load_network(branch, options.allow_code) for branch in group.branches}
    backbone = networks[group.branches[0].name].own_backbone(shared, runtime) if shared else None
    by_windowing: dict[Windowing, dict[str, BranchNetwork]] = defaultdict(dict)
    for name, network in networks.items():
        if options.keep_pauses:
            network.windowing = replace(network.windowing, max_pause=None)
        by_windowing[network.windowing][name] = network
    runners = [NetworkRunner(alike, backbone, runtime) for alike in by_windowing.values()]
    return [NetworkEmbedder(runner, list(runner.networks)) for runner in runners]


def load_embedders(
    wanted: Sequence[TrainedFiles], others: Sequence[TrainedFiles], options: ModelOptions
) -> list[Embedder]:
    """One embedder for each set of branches that read the same windows through the same weights."""
    runtime = Runtime.choose(options.device, options.precision, options.compile)
    groups = group_by_backbone([*wanted, *(other for other in others if other.may_be_built(options.allow_code))])
    embedders: list[Embedder] = []
    for group in groups:
        if not any(branch in wanted for branch in group.branches):
            continue
        shared = load_group_backbone(group, groups, options.backbones, runtime) if group.backbone else None
        for part in group.by_weights():
            embedders += _embedders_of(part, shared, runtime, options)
    return embedders
