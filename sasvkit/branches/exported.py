"""Runs an exported backbone in ONNX Runtime. Prompts are inputs, so that all branches share one copy of its weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import digest, read_arrays
from sasvkit.experiment.folder import StoredBranch
from sasvkit.models.backbone import Backbone, BackboneInfo, Prepared

INPUTS = ("rows", "prompt_rows", "prompt_qkv")
INSTALL = "int8 needs the onnx extra; in the checkout, run `pip install '.[onnx]'`."


def export_folder(branch: StoredBranch) -> Path:
    return branch.folder.parent / "onnx"


def graph_path(folder: Path, info: BackboneInfo, stage: int) -> Path:
    """Stage 0 is the input projection; the layers follow."""
    return folder / f"stage{stage:02}-{digest(info.marks[stage])[:12]}.onnx"


def prompts_path(branch: StoredBranch) -> Path:
    return export_folder(branch) / f"prompts-{branch.digest}.safetensors"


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
    def __init__(self, folder: Path, info: BackboneInfo) -> None:
        super().__init__()
        self.info = info
        self._input, *self._layers = (_session(graph_path(folder, info, stage)) for stage in range(info.depth + 1))
        self._no_prompts = torch.zeros(1, 0, info.width), torch.zeros(1, 0, 3 * info.width)

    def embed(self, features: Tensor) -> Tensor:
        return torch.from_numpy(self._input.run(None, {"features": features.numpy()})[0])

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        """One window at a time: the quantisation range is found over all input, and must not depend on neighbours."""
        own = [rows.numpy() for rows in prompts or self._no_prompts]
        outputs = [self._layers[index].run(None, dict(zip(INPUTS, [rows[None], *own])))[0] for rows in audio[0].numpy()]
        return torch.from_numpy(np.concatenate(outputs))


def load_export(info: BackboneInfo, branches: Sequence[StoredBranch]) -> tuple[Backbone, dict[str, list[Prepared]]]:
    folder, prompts = export_folder(branches[0]), dict[str, list[Prepared]]()
    graphs = [graph_path(folder, info, stage) for stage in range(info.depth + 1)]
    for branch in branches:
        if not all(path.is_file() for path in [prompts_path(branch), *graphs]):
            raise SasvkitError(f"{branch.folder} has no current int8 export; run `sasvkit export` first.")
        arrays = {name: torch.from_numpy(array) for name, array in read_arrays(prompts_path(branch))[0].items()}
        prompts[branch.name] = [(arrays[f"{n}.0"], arrays[f"{n}.1"]) for n in range(len(arrays) // 2)]
    return Int8Backbone(folder, info), prompts
