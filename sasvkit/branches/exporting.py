"""`export`: traces the one forward pass into ONNX graphs, a layer each, and quantises their matrix products."""

import importlib.util
import logging
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sasvkit.base.console import progress
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import locked, replacing, write_arrays
from sasvkit.branches.exported import INPUTS, INSTALL, export_folder, graph_path, prompts_path
from sasvkit.branches.trained_loading import by_backbone, load_branch, load_same_backbone
from sasvkit.experiment.folder import StoredBranch
from sasvkit.models.conformer import Conformer
from sasvkit.models.fbank import MEL_BINS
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
    axes: Any = [
        {axis: torch.export.Dim.DYNAMIC for axis in (0, 1) if value.shape[axis] > 1} for value in inputs.values()
    ]
    arguments, names = tuple(inputs.values()), list(inputs)
    torch.onnx.export(
        module.eval(), arguments, path, input_names=names, dynamic_shapes=axes, external_data=False, verbose=False
    )


def _export_stage(backbone: Conformer, stage: int, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    width = backbone.info.width
    with replacing(path) as temporary, tempfile.TemporaryDirectory(prefix="sasvkit-") as scratch:
        if stage == 0:
            _trace(_InputStage(backbone), {"features": torch.zeros(2, 100, MEL_BINS)}, temporary)
            return
        examples = torch.zeros(1, 50, width), torch.zeros(1, 4, width), torch.zeros(1, 4, 3 * width)
        exact = Path(scratch) / "exact.onnx"
        _trace(_LayerStage(backbone, stage - 1), dict(zip(INPUTS, examples)), exact)
        # Seven-bit weights cannot saturate the fast kernels of CPUs without VNNI; the safe kernels are half as fast.
        quantize_dynamic(exact, temporary, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)


@torch.no_grad()
def export(branches: Sequence[StoredBranch], source: str | None = None) -> Path:
    if not all(map(importlib.util.find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise SasvkitError(INSTALL)
    groups = [(info, members) for info, members in by_backbone([b for b in branches if b.hears_audio]) if info]
    if not groups or any(info.waveform for info, _ in groups):
        raise SasvkitError("int8 export is for branches on W2V-BERT 2.0; choose those with --branch.")
    folder = export_folder(branches[0])
    logging.disable(logging.WARNING)  # the exporter and the quantiser give advice meant for their own users
    with locked(folder), warnings.catch_warnings(action="ignore"):
        for info, members in groups:
            backbone = load_same_backbone(info, source, Runtime.choose("cpu"), members[0])
            assert isinstance(backbone, Conformer)
            todo = [stage for stage in range(info.depth + 1) if not graph_path(folder, info, stage).is_file()]
            with progress("Exporting layers", len(todo)) as advance:
                for stage in todo:
                    _export_stage(backbone, stage, graph_path(folder, info, stage))
                    advance()
            for member in members:
                prepared = enumerate(load_branch(member).prepare_prompts(backbone))
                arrays = {f"{n}.{part}": rows.numpy() for n, parts in prepared for part, rows in enumerate(parts)}
                write_arrays(prompts_path(member), arrays, {"branch": member.name})
    logging.disable(logging.NOTSET)
    return folder
