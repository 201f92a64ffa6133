"""Loads a frozen backbone from the hub or a folder, onto its device and in its precision."""

import json
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import nn

from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.hub import fetch
from sasvkit.base.records import BackboneInfo
from sasvkit.models.backbone import Backbone
from sasvkit.models.conformer_weights import load_conformer
from sasvkit.models.runtime import Runtime
from sasvkit.models.wav2vec2 import MODEL_TYPES, load_wav2vec2


def _read(source: str, revision: str | None, layers: int | None) -> Backbone:
    local = Path(source).is_dir()
    folder = fetch(source, revision, ["config.json"], ["config.json"])
    settings = json.loads((folder / "config.json").read_bytes())
    kind = settings.get("model_type")
    if kind not in ("wav2vec2-bert", *MODEL_TYPES):
        raise SasvkitError(f"{source} is a {kind} model; use W2V-BERT 2.0, wav2vec 2.0, XLS-R, HuBERT or WavLM.")
    full_depth = settings["num_hidden_layers"]
    depth = layers or full_depth
    if depth > full_depth:
        raise SasvkitError(f"{source} has {full_depth} layers, not {depth}; lower model.layers.")
    backbone: Backbone
    if kind == "wav2vec2-bert":
        folder = fetch(source, revision, ["config.json", "model*.safetensors"], ["config.json", "model.safetensors"])
        backbone, marks = load_conformer(folder, settings, depth)
        revision = folder.name  # the hub's cache names a snapshot after its commit
    else:
        # Not pinned to a commit: several of these models have safetensors only on a branch that transformers finds.
        backbone, marks = load_wav2vec2(source, revision, depth, complete=depth == full_depth)
    source, revision = (str(folder.resolve()), None) if local else (source, revision)
    backbone.info = BackboneInfo(
        source=source,
        revision=revision,
        width=settings["hidden_size"],
        waveform=kind in MODEL_TYPES,
        fingerprints=marks,
    )
    return backbone


def place(backbone: Backbone, runtime: Runtime) -> Backbone:
    backbone.requires_grad_(False).eval()
    if runtime.precision == "bf16":  # norms and the residual stream stay in fp32
        for module in backbone.modules():
            if isinstance(module, nn.Linear | nn.Conv2d):
                module.to(runtime.device, torch.bfloat16)
    backbone.to(runtime.device)
    if runtime.compiled:
        backbone.compile_layers()
        # Prompts and audio, with and without gradients, in full and last batches: more than torch's eight variants.
        torch._dynamo.config.recompile_limit = max(torch._dynamo.config.recompile_limit, 32)
    return backbone


def load_backbone(source: str, revision: str | None, layers: int | None, runtime: Runtime) -> Backbone:
    try:
        return place(_read(source, revision, layers), runtime)
    except (OSError, ValueError, KeyError, SafetensorError) as error:
        reason = shorten(str(error).partition("\n")[0])
        raise SasvkitError(
            f"the backbone {source} cannot be read ({reason}); it needs a whole config.json and model.safetensors."
        ) from None
