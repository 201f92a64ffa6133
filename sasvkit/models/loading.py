"""Loads a frozen backbone from the hub or a folder, onto its device and in its precision."""

import json
from pathlib import Path

import torch
from torch import nn

from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.hub import fetch, fetch_weights
from sasvkit.base.records import BackboneInfo
from sasvkit.models import conformer_weights, wav2vec2
from sasvkit.models.backbone import Backbone
from sasvkit.models.runtime import Runtime
from sasvkit.models.weight_files import read_tensors

# The `model_type` of config.json → the function that builds such a backbone.
LOADERS = {
    conformer_weights.MODEL_TYPE: conformer_weights.load_conformer,
    **dict.fromkeys(wav2vec2.MODEL_TYPES, wav2vec2.load_wav2vec2),
}
# Prompts and audio, with and without gradients, in full and in last batches, are more than torch's eight variants.
COMPILED_VARIANTS = 32


def _read(source: str, revision: str | None, layers: int | None) -> Backbone:
    folder = fetch(source, revision, ["config.json"], ["config.json"])
    settings = json.loads((folder / "config.json").read_bytes())
    model_type = settings["model_type"]
    if model_type not in LOADERS:
        raise SasvkitError(f"{source} is a {model_type} model; use W2V-BERT 2.0, wav2vec 2.0, XLS-R, HuBERT or WavLM.")
    full_depth = settings["num_hidden_layers"]
    depth = layers or full_depth
    if depth > full_depth:
        raise SasvkitError(f"{source} has {full_depth} layers, not {depth}; lower model.layers.")

    is_local = Path(source).is_dir()
    commit = None if is_local else folder.name  # the hub's cache names each snapshot after its commit
    tensors = read_tensors(fetch_weights(source, commit))
    backbone, fingerprints = LOADERS[model_type](source, settings, tensors, depth)
    backbone.info = BackboneInfo(
        source=str(folder.resolve()) if is_local else source,
        revision=commit,
        width=settings["hidden_size"],
        waveform=model_type in wav2vec2.MODEL_TYPES,
        fingerprints=fingerprints,
    )
    return backbone


def _place(backbone: Backbone, runtime: Runtime) -> None:
    if runtime.precision == "bf16":  # the norms and the residual stream stay in fp32
        for module in backbone.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.to(runtime.device, torch.bfloat16)
    backbone.to(runtime.device)
    if runtime.compiled:
        backbone.compile_layers()
        torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, COMPILED_VARIANTS)


def load_backbone(source: str, revision: str | None, layers: int | None, runtime: Runtime) -> Backbone:
    """The first `layers` layers, or all, of the model in the folder or with the Hugging Face id `source`."""
    try:
        backbone = _read(source, revision, layers)
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise SasvkitError(
            f"the backbone {source} cannot be read ({shorten(cause)}); it needs a whole config.json beside its weights."
        ) from None
    backbone.requires_grad_(False).eval()
    _place(backbone, runtime)
    return backbone
