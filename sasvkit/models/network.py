"""A branch's network: one task's prompts, layer fusion and head.

The backbone is not part of it, so that several branches can share one. A forward pass is

    backbone = network.own_backbone(shared_backbone, runtime)
    prompts = network.prepare_prompts(backbone)
    layers = network.layer_outputs(UnpromptedPass(backbone, features), prompts)
    embeddings, logits = network(layers)
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Self

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sasvkit.audio.frames import MEL_BINS
from sasvkit.audio.windows import Windowing
from sasvkit.base.config import HEADS, Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo
from sasvkit.base.user_code import users_code
from sasvkit.models.backbone import Backbone, Prepared, UnpromptedPass
from sasvkit.models.dsu import dsu
from sasvkit.models.heads import build_head
from sasvkit.models.layer_fusion import build_layer_fusion, fused_width
from sasvkit.models.oc_softmax import OneClassClassifier
from sasvkit.models.prompts import Prompts
from sasvkit.models.runtime import Runtime
from sasvkit.models.tuned_weights import TunedWeights, first_unfrozen_stage
from sasvkit.models.whole_batch import shared_coin, whole_batch_norms


def logit_difference(logits: Tensor) -> Tensor:
    """(B, 2) → scores (B,), higher for accepting. Unlike a softmax, the difference never saturates into ties."""
    return logits[:, 0] - logits[:, 1]


def count_parameters(module: nn.Module | None) -> int:
    return 0 if module is None else sum(parameter.numel() for parameter in module.parameters())


def _build_classifier(config: Config, size: int) -> nn.Module | None:
    if config.task == "asv":
        return None
    if config.training.spoof_loss == "oc-softmax":
        return OneClassClassifier(size, config.training.oc_softmax)
    return nn.Linear(size, 2)


class BranchNetwork(nn.Module):
    def __init__(
        self, config: Config, backbone: BackboneInfo | None, input_width: int = MEL_BINS, allow_code: bool = False
    ) -> None:
        """Without a backbone, the input takes the place of its one layer, and has `input_width` values a frame.

        A user's own head is built only with `allow_code`.
        """
        super().__init__()
        model = config.model
        self.config = config
        self.width = backbone.width if backbone else input_width
        self.depth = backbone.depth if backbone else 1
        if model.prompts.count and model.shared_layers >= self.depth:
            raise SasvkitError(f"model.shared_layers leaves none of the {self.depth} layers for prompts; lower it.")
        self.unprompted_layers = model.shared_layers if model.prompts.count else self.depth
        prompted_layers = self.depth - self.unprompted_layers

        self.first_trained_stage = first_unfrozen_stage(config.training.unfreeze, self.depth)
        self.frozen_layers = self.depth if self.first_trained_stage is None else max(self.first_trained_stage - 1, 0)

        self.head = build_head(model, fused_width(model, self.depth, self.width), allow_code)
        self.fusion = build_layer_fusion(model, self.depth, self.width, self.head.streams)
        self._compiled_fusion: Callable[[list[Tensor]], list[Tensor]] | None = None
        self.classifier = _build_classifier(config, self.head.size)
        self.prompts = Prompts(model.prompts, prompted_layers, self.width) if prompted_layers else None
        self.tuned: TunedWeights | None = None

        waveform = backbone.waveform if backbone else self.head.reads_samples
        self.windowing = Windowing.of(config.audio, waveform)

    def own_backbone(self, shared: Backbone, runtime: Runtime) -> Backbone:
        """The backbone with the network's tuned weights, if it has any. `shared` stays as it is."""
        if self.tuned is None:
            return shared
        own = self.tuned.to(runtime.device).applied_to(shared)
        if runtime.compiled:
            own.compile_layers()
        return own

    def place(self, runtime: Runtime) -> Self:
        """Move to the runtime's device."""
        # Uncompiled, the fusion reads and writes the frames several times for each layer.
        self._compiled_fusion = torch.compile(self.fusion.forward) if runtime.compiled else None
        return self.to(runtime.device)

    def prepare_prompts(self, backbone: Backbone | None, prompts: Tensor | None = None) -> list[Prepared]:
        """The work on each layer's prompts that needs no audio: once a step in training, once a load in inference.

        `prompts` (layers, P, D) stand in for the network's own.
        """
        if self.prompts is None or backbone is None:
            return []
        by_layer = enumerate(self.prompts() if prompts is None else prompts, start=self.unprompted_layers)
        return [backbone.prepare_prompts(index, rows[None]) for index, rows in by_layer]

    def layer_outputs(
        self, unprompted: UnpromptedPass, prompts: list[Prepared], save_memory: bool = False
    ) -> Iterator[Tensor]:
        """Each layer's output (B, T, D). With `save_memory`, the backward pass computes the layers again."""
        shared_layers = min(self.unprompted_layers, self.frozen_layers)  # no gradient has to cross these
        for index in range(shared_layers):
            yield unprompted.output(index)
        backbone = unprompted.backbone

        def run_layer(index: int, rows: Tensor | None, layer_prompts: Prepared | None) -> Tensor:
            audio = first_input if rows is None else backbone.prepare(index, rows)
            return backbone.finish(index, audio, layer_prompts)

        rows = None
        if shared_layers < self.frozen_layers:
            first_input = unprompted.prepared(shared_layers)
        else:  # the first part of the next layer is trained, so it cannot be shared
            rows = unprompted.output(shared_layers - 1)
        for index in range(shared_layers, self.depth):
            layer_prompts = prompts[index - self.unprompted_layers] if index >= self.unprompted_layers else None
            if save_memory:
                rows = checkpoint(run_layer, index, rows, layer_prompts, use_reentrant=False)
            else:
                rows = run_layer(index, rows, layer_prompts)
            yield rows

    def _running_head(self) -> AbstractContextManager[None]:
        name = self.config.model.head
        return nullcontext() if name in HEADS else users_code(name)

    def pool(self, layers: Iterable[Tensor]) -> Tensor:
        """The layers' outputs (B, T, D) → one vector for each window (B, any width), in fp32."""
        streams = self._compiled_fusion(list(layers)) if self._compiled_fusion else self.fusion(layers)
        if self.training and len(streams[0]) > 1 and shared_coin(self.config.model.dsu, streams[0].device):
            streams = [dsu(stream) for stream in streams]
        with self._running_head(), whole_batch_norms() if self.training else nullcontext():
            return self.head.pool(streams).float()

    def embed(self, pooled: Tensor) -> tuple[Tensor, Tensor | None]:
        """The embeddings (B, E) and, except for ASV, the logits (B, 2) of accepting and rejecting. Both are fp32."""
        with torch.autocast(pooled.device.type, enabled=False), self._running_head():
            embeddings = self.head.embed(pooled)
            logits = None if self.classifier is None else self.classifier(embeddings)
        return embeddings, logits

    def forward(self, layers: Iterable[Tensor]) -> tuple[Tensor, Tensor | None]:
        return self.embed(self.pool(layers))
