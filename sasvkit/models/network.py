"""A branch: one task's prompts and head. The backbone is not part of it, so that branches can share one."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from sasvkit.audio.windows import Windowing
from sasvkit.base.config import Config, ModelConfig
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo
from sasvkit.models.backbone import Backbone, Prepared, Trunk
from sasvkit.models.baselines.aasist import Aasist
from sasvkit.models.baselines.ecapa import Ecapa
from sasvkit.models.baselines.embedding_fusion import EmbeddingFusion
from sasvkit.models.baselines.ska_tdnn import SkaTdnn
from sasvkit.models.fbank import MEL_BINS
from sasvkit.models.heads import Head, Mhfa, dsu
from sasvkit.models.layer_fusion import build_layer_fusion
from sasvkit.models.prompts import Prompts

HEADS: dict[str, Callable[[ModelConfig, int], Head]] = {
    "mhfa": Mhfa,
    "ecapa": Ecapa,
    "ska-tdnn": SkaTdnn,
    "aasist": Aasist,
    "embedding-fusion": EmbeddingFusion,
}


class BranchNetwork(nn.Module):
    def __init__(self, config: Config, backbone: BackboneInfo | None, input_width: int = MEL_BINS) -> None:
        """Without a backbone the head reads the input itself, `input_width` values a frame."""
        super().__init__()
        model = config.model
        self.config = config
        self.width = backbone.width if backbone else input_width
        self.depth = backbone.depth if backbone else 1
        self.first_prompted = model.shared_layers if model.prompts.count else self.depth
        if model.prompts.count and model.shared_layers >= self.depth:
            raise SasvkitError(f"model.shared_layers leaves none of the {self.depth} layers for prompts; lower it.")
        waveform = backbone.waveform if backbone else model.head == "aasist"
        self.windowing = Windowing(config.audio.window, waveform, config.audio.scoring == "first")
        self.head = HEADS[model.head](model, self.width)
        self.fusion = build_layer_fusion(model, self.depth, self.width, self.head.streams)
        self.classifier = None if config.task == "asv" else nn.Linear(self.head.size, 2)
        prompted = self.depth - self.first_prompted
        self.prompts = Prompts(model.prompts, prompted, self.width) if prompted else None

    def prepare_prompts(self, backbone: Backbone | None) -> list[Prepared]:
        """The work on prompts that no audio changes: once a step in training, once a load in inference."""
        if self.prompts is None or backbone is None:
            return []
        return [backbone.prepare(index, rows[None]) for index, rows in enumerate(self.prompts(), self.first_prompted)]

    def layers(self, trunk: Trunk, prompts: list[Prepared], save_memory: bool = False) -> Iterator[Tensor]:
        """Each layer's output (B, T, D)."""
        backbone = trunk.backbone

        def run(index: int, own: Prepared, rows: Tensor | None) -> Tensor:
            return backbone.finish(index, trunk.prepared(index) if rows is None else backbone.prepare(index, rows), own)

        yield from map(trunk.output, range(self.first_prompted))
        if save_memory and prompts:
            trunk.prepared(self.first_prompted)  # so that the recomputed pass does the same as the first
        step = partial(checkpoint, run, use_reentrant=False) if save_memory else run
        rows = None
        for index, own in enumerate(prompts, self.first_prompted):
            rows = step(index, own, rows)
            yield rows

    def forward(self, layers: Iterable[Tensor]) -> tuple[Tensor, Tensor | None]:
        """The embedding (B, E) and, except for ASV, the logits (B, 2) for accepting and rejecting; both in fp32."""
        streams = self.fusion(layers)
        if self.training and len(streams[0]) > 1 and torch.rand(()) < self.config.model.dsu:
            streams = [dsu(stream) for stream in streams]
        pooled = self.head.pool(streams)
        with torch.autocast(pooled.device.type, enabled=False):
            embedding = self.head.embed(pooled.float())
            return embedding, None if self.classifier is None else self.classifier(embedding)

    def parameter_counts(self) -> dict[str, int]:
        total = sum(parameter.numel() for parameter in self.parameters())
        prompts = sum(parameter.numel() for parameter in self.prompts.parameters()) if self.prompts else 0
        return {"prompts": prompts, "head": total - prompts}
