"""Maps the tensors of a W2V-BERT checkpoint onto our Conformer."""

from dataclasses import fields
from typing import Any

import torch
from torch import Tensor

from sasvkit.base.errors import SasvkitError
from sasvkit.models.backbone import fingerprint
from sasvkit.models.conformer import Conformer, ConformerShape

MODEL_TYPE = "wav2vec2-bert"
# Our Conformer implements only these of the variants that config.json can describe.
REQUIRED_SETTINGS = {
    "position_embeddings_type": "relative_key",
    "hidden_act": "swish",
    "feature_projection_input_dim": 160,
}
# Our module → the modules of transformers that it is made of.
INPUT_MODULES = {"norm": "layer_norm", "projection": "projection"}
LAYER_MODULES = {
    "first.norm": ["ffn1_layer_norm"],
    "first.up": ["ffn1.intermediate_dense"],
    "first.down": ["ffn1.output_dense"],
    "attention": ["self_attn.distance_embedding"],
    "attention.norm": ["self_attn_layer_norm"],
    "attention.qkv": ["self_attn.linear_q", "self_attn.linear_k", "self_attn.linear_v"],
    "attention.out": ["self_attn.linear_out"],
    "convolution.norm": ["conv_module.layer_norm"],
    "convolution.up": ["conv_module.pointwise_conv1"],
    "convolution.depthwise": ["conv_module.depthwise_conv"],
    "convolution.inner_norm": ["conv_module.depthwise_layer_norm"],
    "convolution.down": ["conv_module.pointwise_conv2"],
    "second.norm": ["ffn2_layer_norm"],
    "second.up": ["ffn2.intermediate_dense"],
    "second.down": ["ffn2.output_dense"],
    "norm": ["final_layer_norm"],
}


def _locate(parameter: str) -> tuple[int, list[str]]:
    """The stage of one of our parameters (0 for the input, then the layers), and its names in the checkpoint."""
    module, _, attribute = parameter.rpartition(".")
    kind = "bias" if attribute == "bias" else "weight"
    if module in INPUT_MODULES:
        return 0, [f"feature_projection.{INPUT_MODULES[module]}.{kind}"]
    _, layer, module = module.split(".", 2)
    return int(layer) + 1, [f"encoder.layers.{layer}.{part}.{kind}" for part in LAYER_MODULES[module]]


def load_conformer(
    source: str, settings: dict[str, Any], tensors: dict[str, Tensor], depth: int
) -> tuple[Conformer, list[str]]:
    """The first `depth` layers and each stage's fingerprint. The model uses the tensors in place, without a copy."""
    for key, value in REQUIRED_SETTINGS.items():
        if settings.get(key) != value:
            raise SasvkitError(f"{source}: {key} is {settings.get(key)}, but W2V-BERT 2.0 has {value}; use that model.")
    shape = ConformerShape(**{field.name: settings[field.name] for field in fields(ConformerShape)})
    with torch.device("meta"):
        model = Conformer(shape, depth)

    # A checkpoint that was fine-tuned for a task keeps the encoder under this prefix.
    tensors = {name.removeprefix("wav2vec2_bert."): tensor for name, tensor in tensors.items()}
    state = {}
    stages: list[list[Tensor]] = [[] for _ in range(depth + 1)]
    for parameter, placeholder in sorted(model.state_dict().items()):
        stage, names = _locate(parameter)
        parts = [tensors[name] for name in names if name in tensors]
        if sum(part.numel() for part in parts) != placeholder.numel():
            raise SasvkitError(f"{source} has no {names[0]} that fits its config.json; download the model again.")
        joined = parts[0] if len(parts) == 1 else torch.cat(parts)
        state[parameter] = joined.float().reshape(placeholder.shape)
        stages[stage] += parts
    model.load_state_dict(state, assign=True)
    return model, [fingerprint(parts) for parts in stages]
