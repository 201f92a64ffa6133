"""From the outputs of N layers, each (B, T, D), to the one or two streams (B, T, D) that a head reads."""

from collections import deque
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.base.errors import SasvkitError
from sasvkit.models.linear import Linear

USAGE_MOMENTUM = 0.02


class LayerFusion(nn.Module):
    def layer_weights(self) -> dict[str, list[float]]:
        """How much each layer counts, for the report (the paper's Fig. 2)."""
        return {}


class LastLayer(LayerFusion):
    def forward(self, layers: Iterable[Tensor]) -> list[Tensor]:
        return list(deque(layers, maxlen=1))  # holds one layer at a time


class Concatenation(LayerFusion):
    """The last `count` layers side by side, as one stream (B, T, count × D)."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, layers: Iterable[Tensor]) -> list[Tensor]:
        return [torch.cat(list(deque(layers, maxlen=self.count)), dim=-1)]


class WeightedSum(LayerFusion):
    """Eq. 7: softmax weights over the layers, with one set for each stream."""

    def __init__(self, depth: int, streams: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(depth, streams))

    def forward(self, layers: Iterable[Tensor]) -> list[Tensor]:
        """Each layer is added as it arrives, so that the layers are never all in memory."""
        sums: list[Tensor] = []
        for weights, layer in zip(self.logits.softmax(dim=0), layers):
            if sums:
                sums = [total.addcmul(layer, weight) for total, weight in zip(sums, weights)]
            else:
                sums = [layer * weight for weight in weights]
        return sums

    def layer_weights(self) -> dict[str, list[float]]:
        by_stream = self.logits.softmax(dim=0).T.tolist()
        names = ["keys", "values"] if len(by_stream) == 2 else ["values"]
        return dict(zip(names, by_stream))


class CrossLayerAttention(LayerFusion):
    """Eq. 9: self-attention among the N layers of each frame, then the mean over them.

    The mean commutes with the value and output maps. It is taken first, so those maps run once a frame and not N times.
    """

    usage: Tensor  # (N,), a running mean of the attention that each layer gets in training

    def __init__(self, depth: int, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise SasvkitError(f"model.attention_heads is {heads}; it must divide the backbone's width, {width}.")
        self.heads = heads
        self.query_key = Linear(width, 2 * width)
        self.value = Linear(width, width)
        self.out = Linear(width, width)
        self.register_buffer("usage", torch.full((depth,), 1 / depth))

    def _mean_attention(self, stack: Tensor) -> Tensor:
        """(B, T, N, D) → (B, T, heads, N): the attention that each layer gets, averaged over the layers that ask."""
        projected = self.query_key(stack).unflatten(-1, (2, self.heads, -1))
        query, key = projected.permute(3, 0, 1, 4, 2, 5).unbind()  # each (B, T, heads, N, D / heads)
        logits = (query @ key.mT).float() * query.shape[-1] ** -0.5
        return logits.softmax(dim=-1).mean(dim=-2)

    def forward(self, layers: Iterable[Tensor]) -> list[Tensor]:
        stack = torch.stack(list(layers), dim=2)  # (B, T, N, D)
        attention = self._mean_attention(stack)
        if self.training:
            self.usage.lerp_(attention.detach().mean((0, 1, 2)), USAGE_MOMENTUM)
        value_maps = self.value.weight.unflatten(0, (self.heads, -1))  # (heads, D / heads, D)
        mixtures = attention @ stack  # (B, T, heads, D)
        values = torch.einsum("bthd,hvd->bthv", mixtures, value_maps).flatten(2) + self.value.bias
        return [self.out(values)]

    def layer_weights(self) -> dict[str, list[float]]:
        return {"attention": self.usage.tolist()}


def fused_width(config: ModelConfig, depth: int, width: int) -> int:
    """The number of values in a frame of a stream."""
    return width * min(config.concatenated_layers, depth) if config.layer_fusion == "concatenate" else width


def build_layer_fusion(config: ModelConfig, depth: int, width: int, streams: int) -> LayerFusion:
    if config.layer_fusion == "attention":
        return CrossLayerAttention(depth, width, config.attention_heads)
    if config.layer_fusion == "weighted-sum":
        return WeightedSum(depth, streams)
    if config.layer_fusion == "concatenate":
        return Concatenation(config.concatenated_layers)
    return LastLayer()
