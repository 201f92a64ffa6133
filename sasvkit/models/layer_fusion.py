"""From the layers' outputs, each (B, T, D), to the one or two streams (B, T, D) that a head reads."""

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
        """How much each layer counts (the paper's Fig. 2)."""
        return {}


class LastLayer(LayerFusion):
    def forward(self, layers: Iterable[Tensor]) -> list[Tensor]:
        return list(deque(layers, maxlen=1))


class WeightedSum(LayerFusion):
    """Eq. 7, summed as the layers arrive."""

    def __init__(self, depth: int, streams: int) -> None:
        super().__init__()
        self.logits = nn.Parameter(torch.zeros(depth, streams))

    def forward(self, layers: Iterable[Tensor]) -> list[Tensor]:
        sums: list[Tensor] = []
        for weights, layer in zip(self.logits.softmax(0), layers):
            if sums:
                sums = [total.addcmul(layer, weight) for total, weight in zip(sums, weights)]
            else:
                sums = [layer * weight for weight in weights]
        return sums

    def layer_weights(self) -> dict[str, list[float]]:
        streams = self.logits.softmax(0).T.tolist()
        return dict(zip(["keys", "values"][-len(streams) :], streams))


class CrossLayerAttention(LayerFusion):
    """Eq. 9. The mean over layers is taken before the value and output maps, with which it commutes."""

    usage: Tensor

    def __init__(self, depth: int, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise SasvkitError(f"model.attention_heads is {heads}; it must divide the backbone's width, {width}.")
        self.heads = heads
        self.query_key = Linear(width, 2 * width)
        self.value = Linear(width, width)
        self.out = Linear(width, width)
        self.register_buffer("usage", torch.full((depth,), 1 / depth))

    def forward(self, layers: Iterable[Tensor]) -> list[Tensor]:
        stack = torch.stack(list(layers), dim=2)  # (B, T, N, D)
        query, key = self.query_key(stack).unflatten(-1, (2, self.heads, -1)).permute(3, 0, 1, 4, 2, 5).unbind()
        shares = ((query @ key.mT).float() * query.shape[-1] ** -0.5).softmax(-1).mean(-2)  # (B, T, heads, N)
        if self.training:
            self.usage.lerp_(shares.detach().mean((0, 1, 2)), USAGE_MOMENTUM)
        value = self.value.weight.unflatten(0, (self.heads, -1))
        mixed = torch.einsum("bthd,hvd->bthv", shares @ stack, value).flatten(2) + self.value.bias
        return [self.out(mixed)]

    def layer_weights(self) -> dict[str, list[float]]:
        return {"attention": self.usage.tolist()}


def build_layer_fusion(config: ModelConfig, depth: int, width: int, streams: int) -> LayerFusion:
    if config.layer_fusion == "attention":
        return CrossLayerAttention(depth, width, config.attention_heads)
    return WeightedSum(depth, streams) if config.layer_fusion == "weighted-sum" else LastLayer()
