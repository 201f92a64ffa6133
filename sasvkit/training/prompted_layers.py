"""From a training batch to the backbone's layer outputs (B, T, D) under a network's prompts, with gradients."""

import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sasvkit.audio.frames import MEL_BINS
from sasvkit.models.backbone import Backbone, UnpromptedPass
from sasvkit.models.front_end import WindowBatch
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime


def _features(batch: WindowBatch, runtime: Runtime) -> Tensor:
    with torch.autocast(runtime.device.type, enabled=False):
        return batch.features(runtime.device)


def _computed(
    network: BranchNetwork, backbone: Backbone | None, runtime: Runtime, batch: WindowBatch
) -> Iterable[Tensor]:
    features = _features(batch, runtime)
    if backbone is None:
        return [features]
    unprompted = UnpromptedPass(backbone, features)
    prompts = network.prepare_prompts(backbone)
    return network.layer_outputs(unprompted, prompts, save_memory=network.config.runtime.gradient_checkpointing)


def _recorded(
    network: BranchNetwork, backbone: Backbone, runtime: Runtime
) -> Callable[[WindowBatch], Iterable[Tensor]]:
    """The same as one CUDA graph for the forward pass and one for the backward pass.

    The prompts are an input of the graphs, so that their dropout and DDP's hooks on them work as usual.
    """
    prompts = network.prompts
    assert prompts is not None

    def layers(features: Tensor, prompt_rows: Tensor) -> tuple[Tensor, ...]:
        with runtime.autocast():
            prepared = network.prepare_prompts(backbone, prompt_rows)
            return tuple(network.layer_outputs(UnpromptedPass(backbone, features), prepared))

    shape = network.config.training.batch_size, network.windowing.frames, MEL_BINS
    examples = torch.randn(shape, device=runtime.device), prompts().detach().requires_grad_()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")  # torch warns of its own warm-up
        replay: Any = torch.cuda.make_graphed_callables(layers, examples)
    return lambda batch: replay(_features(batch, runtime), prompts())


def prompted_layers(
    network: BranchNetwork, backbone: Backbone | None, runtime: Runtime
) -> Callable[[WindowBatch], Iterable[Tensor]]:
    """Call it before a loader starts, whose thread would spoil the recording of a graph."""
    config = network.config
    # A graph holds one batch's activations all the time, which both of these settings are meant to avoid.
    saves_memory = config.runtime.gradient_checkpointing or config.training.accumulation > 1
    trains_only_prompts = network.prompts is not None and network.tuned is None
    if runtime.cuda_graphs and backbone and backbone.can_be_recorded and trains_only_prompts and not saves_memory:
        return _recorded(network, backbone, runtime)
    return partial(_computed, network, backbone, runtime)
