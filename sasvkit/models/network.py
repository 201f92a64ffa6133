"""A branch's network: one task's prompts, layer fusion and head.

The backbone is not part of it, so that several branches can share one. A forward pass is

    prompts = network.prepare_prompts(backbone)
    layers = network.layer_outputs(UnpromptedPass(backbone, features), prompts)
    embeddings, logits = network(layers)
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sasvkit.audio.frames import MEL_BINS
from sasvkit.audio.windows import LONG_PAUSE, Windowing
from sasvkit.base.config import Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo
from sasvkit.models.backbone import Backbone, Prepared, UnpromptedPass
from sasvkit.models.dsu import dsu
from sasvkit.models.heads import head_class
from sasvkit.models.layer_fusion import build_layer_fusion, fused_width
from sasvkit.models.prompts import Prompts


def logit_difference(logits: Tensor) -> Tensor:
    """(B, 2) → scores (B,), higher for accepting. Unlike a softmax, the difference never saturates into ties."""
    return logits[:, 0] - logits[:, 1]


def count_parameters(module: nn.Module | None) -> int:
    return 0 if module is None else sum(parameter.numel() for parameter in module.parameters())


class BranchNetwork(nn.Module):
    def __init__(self, config: Config, backbone: BackboneInfo | None, input_width: int = MEL_BINS) -> None:
        """Without a backbone, the input takes the place of its one layer, and has `input_width` values a frame."""
        super().__init__()
        model = config.model
        self.config = config
        self.width = backbone.width if backbone else input_width
        self.depth = backbone.depth if backbone else 1
        if model.prompts.count and model.shared_layers >= self.depth:
            raise SasvkitError(f"model.shared_layers leaves none of the {self.depth} layers for prompts; lower it.")
        self.unprompted_layers = model.shared_layers if model.prompts.count else self.depth
        prompted_layers = self.depth - self.unprompted_layers

        self.head = head_class(model.head)(model, fused_width(model, self.depth, self.width))
        self.fusion = build_layer_fusion(model, self.depth, self.width, self.head.streams)
        self.classifier = None if config.task == "asv" else nn.Linear(self.head.size, 2)
        self.prompts = Prompts(model.prompts, prompted_layers, self.width) if prompted_layers else None

        waveform = backbone.waveform if backbone else self.head.reads_samples
        audio = config.audio
        max_pause = None if audio.keep_pauses else LONG_PAUSE
        self.windowing = Windowing(audio.window, waveform, first_only=audio.scoring == "first", max_pause=max_pause)

    def prepare_prompts(self, backbone: Backbone | None) -> list[Prepared]:
        """The work on each layer's prompts that needs no audio: once a step in training, once a load in inference."""
        if self.prompts is None or backbone is None:
            return []
        by_layer = enumerate(self.prompts(), start=self.unprompted_layers)
        return [backbone.prepare_prompts(index, rows[None]) for index, rows in by_layer]

    def layer_outputs(
        self, unprompted: UnpromptedPass, prompts: list[Prepared], save_memory: bool = False
    ) -> Iterator[Tensor]:
        """Each layer's output (B, T, D). With `save_memory`, the backward pass computes the layers again."""
        for index in range(self.unprompted_layers):
            yield unprompted.output(index)
        if not prompts:
            return
        backbone = unprompted.backbone
        first_input = unprompted.prepared(self.unprompted_layers)

        def run_layer(index: int, rows: Tensor | None, layer_prompts: Prepared) -> Tensor:
            audio = first_input if rows is None else backbone.prepare(index, rows)
            return backbone.finish(index, audio, layer_prompts)

        rows = None
        for index, layer_prompts in enumerate(prompts, start=self.unprompted_layers):
            if save_memory:
                rows = checkpoint(run_layer, index, rows, layer_prompts, use_reentrant=False)
            else:
                rows = run_layer(index, rows, layer_prompts)
            yield rows

    def pool(self, layers: Iterable[Tensor]) -> Tensor:
        """The layers' outputs (B, T, D) → one vector for each window (B, any width), in fp32."""
        streams = self.fusion(layers)
        batch_size = len(streams[0])
        if self.training and batch_size > 1 and torch.rand(()) < self.config.model.dsu:
            streams = [dsu(stream) for stream in streams]
        return self.head.pool(streams).float()

    def embed(self, pooled: Tensor) -> tuple[Tensor, Tensor | None]:
        """The embeddings (B, E) and, except for ASV, the logits (B, 2) of accepting and rejecting. Both are fp32."""
        with torch.autocast(pooled.device.type, enabled=False):
            embeddings = self.head.embed(pooled)
            logits = None if self.classifier is None else self.classifier(embeddings)
        return embeddings, logits

    def forward(self, layers: Iterable[Tensor]) -> tuple[Tensor, Tensor | None]:
        return self.embed(self.pool(layers))
