"""Maps a W2V-BERT checkpoint onto our Conformer, reading only the layers in use."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from sasvkit.base.errors import SasvkitError
from sasvkit.models.backbone import mark
from sasvkit.models.conformer import Conformer, ConformerShape

_INPUT_MODULES = {"norm": "layer_norm", "projection": "projection"}
_LAYER_MODULES = {
    "first.norm": "ffn1_layer_norm",
    "first.up": "ffn1.intermediate_dense",
    "first.down": "ffn1.output_dense",
    "attention": "self_attn.distance_embedding",
    "attention.norm": "self_attn_layer_norm",
    "attention.qkv": "self_attn.linear_q self_attn.linear_k self_attn.linear_v",
    "attention.out": "self_attn.linear_out",
    "convolution.norm": "conv_module.layer_norm",
    "convolution.up": "conv_module.pointwise_conv1",
    "convolution.depthwise": "conv_module.depthwise_conv",
    "convolution.inner_norm": "conv_module.depthwise_layer_norm",
    "convolution.down": "conv_module.pointwise_conv2",
    "second.norm": "ffn2_layer_norm",
    "second.up": "ffn2.intermediate_dense",
    "second.down": "ffn2.output_dense",
    "norm": "final_layer_norm",
}
_REQUIRED = {"position_embeddings_type": "relative_key", "hidden_act": "swish", "feature_projection_input_dim": 160}


def _stock_names(name: str) -> tuple[int, list[str]]:
    """Our parameter's stage (0 for the input, then the layers) and the stock tensors that it is made of."""
    module, _, kind = name.rpartition(".")
    if module in _INPUT_MODULES:
        return 0, [f"feature_projection.{_INPUT_MODULES[module]}.{kind}"]
    _, index, module = module.split(".", 2)
    kind = "bias" if kind == "bias" else "weight"
    return int(index) + 1, [f"encoder.layers.{index}.{part}.{kind}" for part in _LAYER_MODULES[module].split()]


def load_conformer(folder: Path, settings: dict[str, Any], depth: int) -> tuple[Conformer, list[str]]:
    """The model, whose weights stay mapped from the file, and its marks."""
    for key, value in _REQUIRED.items():
        if settings.get(key) != value:
            raise SasvkitError(f"{folder}: {key} is {settings.get(key)}, but W2V-BERT 2.0 has {value}; use that model.")
    with torch.device("meta"):
        model = Conformer(ConformerShape(*(settings[field.name] for field in fields(ConformerShape))), depth)
    files = [safe_open(path, framework="pt") for path in sorted(folder.glob("*.safetensors"))]
    stored = {key.removeprefix("wav2vec2_bert."): (file, key) for file in files for key in file.keys()}  # noqa: SIM118
    state: dict[str, Tensor] = {}
    stages: list[list[Tensor]] = [[] for _ in range(depth + 1)]
    for name, empty in sorted(model.state_dict().items()):
        stage, names = _stock_names(name)
        parts = [stored[part][0].get_tensor(stored[part][1]) for part in names if part in stored]
        if sum(part.numel() for part in parts) != empty.numel():
            raise SasvkitError(f"{folder} has no fitting {names[0]} in a .safetensors file; download the model again.")
        state[name] = (parts[0] if len(parts) == 1 else torch.cat(parts)).float().view(empty.shape)
        stages[stage] += parts
    model.load_state_dict(state, assign=True)
    return model, [mark(tensors) for tensors in stages]
