"""`export`: traces the one forward pass into ONNX graphs, a layer each, and quantises their matrix products."""

import importlib.util
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sasvkit.audio.frames import MEL_BINS
from sasvkit.base.console import progress
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo
from sasvkit.base.storage import locked, replacing
from sasvkit.branches.exported import INSTALL, LAYER_INPUTS, export_folder, graph_paths, write_prompts
from sasvkit.branches.interface import Branch
from sasvkit.branches.networks import group_by_backbone, load_group_backbone, load_network
from sasvkit.branches.trained import TrainedBranch
from sasvkit.models.conformer import Conformer
from sasvkit.models.runtime import Runtime


class _InputStage(nn.Module):
    def __init__(self, backbone: Conformer) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, features: Tensor) -> Tensor:
        return self.backbone.embed(features)


class _LayerStage(nn.Module):
    def __init__(self, backbone: Conformer, index: int) -> None:
        super().__init__()
        self.layer = backbone.layer(index)

    def forward(self, rows: Tensor, prompt_rows: Tensor, prompt_qkv: Tensor) -> Tensor:
        return self.layer.finish(self.layer.prepare(rows), (prompt_rows, prompt_qkv))


def _trace(module: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    """Batch sizes and lengths stay open; only widths are fixed."""
    open_axes: Any = []
    for example in inputs.values():
        open_axes.append({axis: torch.export.Dim.DYNAMIC for axis in (0, 1) if example.shape[axis] > 1})
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        dynamic_shapes=open_axes,
        external_data=False,
        verbose=False,
    )


def _export_stage(backbone: Conformer, stage: int, path: Path) -> None:
    """Stage 0 is the input projection, which stays exact. The layers follow."""
    from onnxruntime.quantization import quantize_dynamic

    width = backbone.info.width
    with replacing(path) as temporary, tempfile.TemporaryDirectory(prefix="sasvkit-") as scratch:
        if stage == 0:
            _trace(_InputStage(backbone), {"features": torch.zeros(2, 100, MEL_BINS)}, temporary)
            return
        examples = torch.zeros(1, 50, width), torch.zeros(1, 4, width), torch.zeros(1, 4, 3 * width)
        exact = Path(scratch) / "exact.onnx"
        _trace(_LayerStage(backbone, stage - 1), dict(zip(LAYER_INPUTS, examples)), exact)
        # Seven-bit weights cannot saturate the fast kernels of CPUs without VNNI; the safe kernels are half as fast.
        quantize_dynamic(exact, temporary, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser give advice that is meant for their own users."""
    disabled_before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_before)


def _export_backbone(backbone: Conformer, info: BackboneInfo, folder: Path) -> None:
    """Graphs are named by the fingerprints in `info`, so a tuned branch shares only those of its frozen stages."""
    paths = graph_paths(folder, info)
    missing = [stage for stage, path in enumerate(paths) if not path.is_file()]
    if not missing:
        return
    with progress("Exporting layers", len(missing)) as advance:
        for stage in missing:
            _export_stage(backbone, stage, paths[stage])
            advance()


@torch.no_grad()
def export(branches: Sequence[Branch], backbones: Sequence[str] = (), allow_code: bool = False) -> Path:
    """Write what is missing of the branches' export, and return its folder."""
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise SasvkitError(INSTALL)
    trained = [branch for branch in branches if isinstance(branch, TrainedBranch) and branch.record.backbone]
    groups = group_by_backbone(trained)
    if not groups or any(group.backbone and group.backbone.waveform for group in groups):
        raise SasvkitError("int8 export is for branches on W2V-BERT 2.0; choose those with --branch.")
    folder = export_folder(trained[0])
    runtime = Runtime.choose("cpu")
    with locked(folder), _quiet():
        for group in groups:
            shared = load_group_backbone(group, groups, backbones, runtime)
            for branch in group.branches:
                network = load_network(branch, allow_code)
                backbone = network.own_backbone(shared, runtime)
                assert isinstance(backbone, Conformer) and branch.own_backbone
                _export_backbone(backbone, branch.own_backbone, folder)
                write_prompts(branch, network.prepare_prompts(backbone))
    return folder
