"""The interface of a frozen speech encoder, and the pass through it that all branches share."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from sasvkit.base.records import BackboneInfo
from sasvkit.base.storage import digest

# What `Backbone.prepare` hands to `Backbone.finish`: one or more tensors (B, rows, ...).
Prepared = tuple[Tensor, ...]


class Backbone(nn.Module):
    """A stack of frozen layers that take prompts.

    Each layer is split in two. `prepare` is the part that treats every row alone, so for prompts it can run once and
    serve every clip. `finish` is the part that mixes rows.
    """

    info: BackboneInfo
    can_be_recorded = False  # in a CUDA graph, for which no step may involve the CPU

    def embed(self, features: Tensor) -> Tensor:
        """Normalised log-mel frames (B, F, 80) or samples (B, S) → the first layer's input (B, T, D)."""
        raise NotImplementedError

    def prepare(self, index: int, rows: Tensor) -> Prepared:
        """The first part of layer `index`, on audio (B, T, D)."""
        return (rows,)

    def prepare_prompts(self, index: int, rows: Tensor) -> Prepared:
        """The same on prompts (1, P, D)."""
        return self.prepare(index, rows)

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        """The rest of the layer on [prompts; audio] (Eq. 3). Only the audio's rows (B, T, D) come out (Eq. 6)."""
        raise NotImplementedError

    def compile_layers(self) -> None:
        raise NotImplementedError

    def stage_modules(self, stage: int) -> list[nn.Module]:
        """All that stage 0, the input, or stage i + 1, which is layer i, computes with."""
        raise NotImplementedError

    def stage_weights(self, first_stage: int) -> dict[str, nn.Parameter]:
        """The parameters of that stage and of all above it, by name."""
        stages = range(first_stage, self.info.depth + 1)
        modules = [module for stage in stages for module in self.stage_modules(stage)]
        wanted = {id(weight) for module in modules for weight in module.parameters()}
        return {name: weight for name, weight in self.named_parameters() if id(weight) in wanted}


def prepend(prompts: Tensor, audio: Tensor) -> Tensor:
    """Eq. 3: prompts (1, P, D) and audio (B, T, D) → (B, P + T, D)."""
    prompts = prompts.to(audio.dtype).expand(audio.shape[0], -1, -1)
    return torch.cat([prompts, audio], dim=1)


def fingerprint(tensors: Iterable[Tensor]) -> str:
    """A digest of both ends of each tensor. Any retraining changes it, and it reads almost nothing from disk."""
    ends = []
    for tensor in tensors:
        values = tensor.flatten()
        ends.append(torch.cat([values[:64], values[-64:]]).float().numpy())
    return digest(*ends)[:12]


class UnpromptedPass:
    """One batch's way through the layers without prompts. Each step is computed once, when a branch first needs it.

    The layers pass no gradient. The input stage does, if its weights are being trained.
    """

    def __init__(self, backbone: Backbone, features: Tensor) -> None:
        self.backbone = backbone
        self._inputs = [backbone.embed(features)]  # layer i's input, which is layer i - 1's output
        self._prepared: dict[int, Prepared] = {}

    @torch.no_grad()
    def prepared(self, index: int) -> Prepared:
        """The first part of layer `index`, for the branches whose prompts start there."""
        if index not in self._prepared:
            self._prepared[index] = self.backbone.prepare(index, self.output(index - 1))
        return self._prepared[index]

    @torch.no_grad()
    def output(self, index: int) -> Tensor:
        """The output (B, T, D) of layer `index`."""
        layers_done = len(self._inputs) - 1
        for layer in range(layers_done, index + 1):
            audio = self._prepared.get(layer) or self.backbone.prepare(layer, self._inputs[layer])
            self._inputs.append(self.backbone.finish(layer, audio, None))
        return self._inputs[index + 1]
