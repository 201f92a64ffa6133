"""Runs an exported backbone in ONNX Runtime. Prompts are inputs, so that all branches share one copy of its weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo, ExportedPrompts
from sasvkit.base.storage import digest
from sasvkit.branches.interface import Branch
from sasvkit.models.backbone import Backbone, Prepared

LAYER_INPUTS = ("rows", "prompt_rows", "prompt_qkv")
INSTALL = "int8 needs the onnx extra; in the checkout, run `pip install '.[onnx]'`."


def export_folder(branch: Branch) -> Path:
    return branch.folder.parent / "onnx"


def graph_paths(folder: Path, info: BackboneInfo) -> list[Path]:
    """The graph of the input projection, then that of each layer."""
    stages = enumerate(info.fingerprints)
    return [folder / f"stage{stage:02}-{digest(fingerprint)[:12]}.onnx" for stage, fingerprint in stages]


def prompts_path(branch: Branch) -> Path:
    return export_folder(branch) / f"prompts-{branch.digest}.safetensors"


def write_prompts(branch: Branch, prompts: Sequence[Prepared]) -> None:
    arrays = {}
    for layer, (rows, qkv) in enumerate(prompts):
        arrays[f"{layer}.0"] = rows.numpy()
        arrays[f"{layer}.1"] = qkv.numpy()
    ExportedPrompts(branch=branch.name).write_with_arrays(prompts_path(branch), arrays)


def _read_prompts(branch: Branch) -> list[Prepared]:
    _, arrays = ExportedPrompts.read_with_arrays(prompts_path(branch))
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return [(tensors[f"{layer}.0"], tensors[f"{layer}.1"]) for layer in range(len(tensors) // 2)]


def _session(path: Path) -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise SasvkitError(INSTALL) from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.enable_cpu_mem_arena = False  # each layer would keep an arena of its own
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or idle layers' threads hold the cores
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception:  # ONNX Runtime's errors share no other base
        raise SasvkitError(f"{path} is damaged; delete it and run `sasvkit export` again.") from None


class Int8Backbone(Backbone):
    def __init__(self, graphs: Sequence[Path], info: BackboneInfo) -> None:
        super().__init__()
        self.info = info
        self._input, *self._layers = map(_session, graphs)
        self._no_prompts = torch.zeros(1, 0, info.width), torch.zeros(1, 0, 3 * info.width)

    def embed(self, features: Tensor) -> Tensor:
        [rows] = self._input.run(None, {"features": features.numpy()})
        return torch.from_numpy(rows)

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        """One window at a time: the quantisation range is found over all input, and must not depend on neighbours."""
        prompt_inputs = [part.numpy() for part in prompts or self._no_prompts]
        outputs = []
        for rows in audio[0].numpy():
            inputs = dict(zip(LAYER_INPUTS, [rows[None], *prompt_inputs]))
            outputs += self._layers[index].run(None, inputs)
        return torch.from_numpy(np.concatenate(outputs))


def load_export(info: BackboneInfo, branches: Sequence[Branch]) -> tuple[Backbone, dict[str, list[Prepared]]]:
    """The int8 backbone, and each branch's prompts for it."""
    graphs = graph_paths(export_folder(branches[0]), info)
    for branch in branches:
        if not all(path.is_file() for path in [prompts_path(branch), *graphs]):
            raise SasvkitError(f"{branch.folder} has no current int8 export; run `sasvkit export` first.")
    return Int8Backbone(graphs, info), {branch.name: _read_prompts(branch) for branch in branches}
