"""Exports each kind of branch by tracing its one forward pass."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sasvkit.base.console import log, progress
from sasvkit.base.records import ExportRecord
from sasvkit.base.storage import digest
from sasvkit.branches.embedding_fusion import EmbeddingFusionBranch
from sasvkit.branches.export_folder import ExportFolder
from sasvkit.branches.interface import Branch
from sasvkit.branches.networks import group_by_backbone, load_group_backbone, load_network
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.base import PretrainedBranch, probe_signal
from sasvkit.branches.pretrained.torch_model import TorchModel
from sasvkit.branches.trained import TrainedBranch, TrainedFiles
from sasvkit.models.backbone import Backbone
from sasvkit.models.front_end import WindowBatch
from sasvkit.models.inference import unit_embeddings_and_scores
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import CPU
from sasvkit.models.tracing import UntraceableError, trace

# In a head, only the layer fusion's matrices are so large. The others take no time, and rounding them costs accuracy.
LARGE_MATRIX = 2**20
Prompts = dict[int, list[np.ndarray]]


def _probe(samples: int) -> np.ndarray:
    return np.resize(probe_signal(2.0), samples)


def _input_stage(backbone: Backbone | None, samples: Tensor, frame_counts: Tensor | None = None) -> list[Tensor]:
    features = WindowBatch(samples, frame_counts).features(CPU.device)
    return [backbone.embed(features) if backbone else features]


def _layer_stage(backbone: Backbone, index: int, rows: Tensor, *prompts: Tensor) -> list[Tensor]:
    return [backbone.finish(index, backbone.prepare(index, rows), prompts or None)]


def _head(network: BranchNetwork, *layers: Tensor) -> tuple[Tensor, Tensor]:
    return unit_embeddings_and_scores(*network(layers))


def _export_network(
    branch: TrainedFiles, shared: Backbone | None, options: ModelOptions
) -> tuple[ExportRecord, Prompts]:
    """A stage's graph is named after its weights and its shapes, so that other branches find it."""
    folder, network = ExportFolder.of(branch).path, load_network(branch, options.allow_code)
    backbone = network.own_backbone(shared, CPU) if shared else None
    windowing = network.windowing
    prepared = dict(enumerate(network.prepare_prompts(backbone), start=network.unprompted_layers + 1))
    filled = windowing.filled([_probe(windowing.samples // 2)])
    window = [torch.from_numpy(array) for array in filled if array is not None]
    fingerprints = branch.own_backbone.fingerprints if branch.own_backbone else [""]

    names: list[str] = []
    outputs: list[Tensor] = []
    with progress(f"Exporting {branch.name}", len(fingerprints)) as advance:
        for stage in range(len(fingerprints)):
            inputs = [outputs[-1], *prepared.get(stage, ())] if stage else window
            run = partial(_layer_stage, backbone, stage - 1) if backbone and stage else partial(_input_stage, backbone)
            shapes = [list(tensor.shape) for tensor in [*window, *inputs]]
            names.append(f"stage{stage:02}-{digest(fingerprints[: stage + 1], shapes)[:12]}.onnx")
            outputs += run(*inputs)  # first, so that the front end's tables are made outside the trace
            if not (folder / names[-1]).is_file():
                int8_from = network.width**2 if stage else np.inf
                trace(run, backbone or network, inputs, folder / names[-1], int8_from)
            advance()
    names.append(f"head-{branch.digest}.onnx")
    trace(partial(_head, network), network, outputs[1:] or outputs, folder / names[-1], LARGE_MATRIX)
    prompts = {stage: [part.numpy() for part in parts] for stage, parts in prepared.items()}
    return ExportRecord(graphs=names, waveform=windowing.waveform), prompts


def _export_embedding_fusion(branch: TrainedFiles) -> tuple[ExportRecord, Prompts]:
    network, name = load_network(branch), f"model-{branch.digest}.onnx"
    trials = torch.linspace(-1, 1, 3 * network.width).reshape(3, -1)
    trace(partial(_head, network), network, [trials], ExportFolder.of(branch).path / name, open_axis=0)
    return ExportRecord(graphs=[name]), {}


def _export_pretrained(branch: PretrainedBranch) -> tuple[ExportRecord, Prompts]:
    """It stays in fp32, as its authors run it."""
    model, name = branch.load_model(ModelOptions("cpu")), f"model-{branch.digest}.onnx"
    assert isinstance(model, TorchModel)
    has_one_length = branch.record.window <= model.shortest
    samples = torch.from_numpy(_probe(model.shortest if has_one_length else 2 * model.shortest))[None]
    path = ExportFolder.of(branch).path / name
    trace(model.module, model.module, [samples], path, open_axis=None if has_one_length else 1)
    return ExportRecord(graphs=[name], shortest=model.shortest), {}


def _store(branch: Branch, export: Callable[[], tuple[ExportRecord, Prompts]]) -> None:
    try:
        record, prompts = export()
    except UntraceableError as error:
        log(f"{branch.folder} cannot be traced ({error}), so it runs in fp32 and needs torch.")
        record, prompts = ExportRecord(graphs=[]), {}
    ExportFolder.of(branch).write_manifest(branch, record, prompts)


@torch.no_grad()
def export_branches(branches: Sequence[Branch], options: ModelOptions) -> None:
    groups = group_by_backbone(branch for branch in branches if isinstance(branch, TrainedBranch))
    for group in groups:
        shared = load_group_backbone(group, groups, options.backbones, CPU) if group.backbone else None
        for trained in group.branches:
            _store(trained, partial(_export_network, trained, shared, options))
    for branch in branches:
        if isinstance(branch, EmbeddingFusionBranch):
            _store(branch, partial(_export_embedding_fusion, branch))
        elif isinstance(branch, PretrainedBranch):
            _store(branch, partial(_export_pretrained, branch))
