"""USE's head: attentive pooling (MHFA), the Refiner and the embedding MLP; and DSU, which precedes it."""

import torch
from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.linear import Linear


class Head(nn.Module):
    """`pool` does the heavy work and may run in bf16. `embed` always runs in fp32."""

    streams = 1
    size: int
    embed: nn.Module

    def pool(self, streams: list[Tensor]) -> Tensor:
        """Streams (B, T, D) → (B, anything)."""
        raise NotImplementedError


def dsu(frames: Tensor) -> Tensor:
    """Redraw each utterance's mean and deviation over time, as widely as they vary over the batch (B, T, D)."""
    variance, mean = torch.var_mean(frames.float(), dim=1, keepdim=True)
    deviation = (variance + 1e-6).sqrt()

    def redrawn(statistic: Tensor) -> Tensor:
        return statistic + torch.randn_like(statistic) * (statistic.var(0, keepdim=True) + 1e-6).sqrt()

    return torch.addcmul(redrawn(mean), frames - mean, redrawn(deviation) / deviation)


class Refiner(nn.Module):
    def __init__(self, size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.bottleneck = nn.Sequential(
            nn.Linear(size, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, size)
        )
        self.norm = nn.LayerNorm(size)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.norm(vectors + self.bottleneck(vectors))


class Mhfa(Head):
    streams = 2

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.size = size = config.embedding
        self.keys = nn.Sequential(Linear(width, config.compression), nn.Dropout(config.dropout))
        self.values = nn.Sequential(Linear(width, config.compression), nn.Dropout(config.dropout))
        self.attention = nn.Linear(config.compression, config.pooling_heads)
        self.embed = nn.Sequential(
            nn.Linear(config.pooling_heads * config.compression, size),
            nn.LayerNorm(size),
            nn.Dropout(config.dropout),
            Refiner(size, config.refiner_width, config.dropout) if config.refiner else nn.Identity(),
            nn.Linear(size, size),
            nn.BatchNorm1d(size),
            nn.PReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(size, size),
        )

    def pool(self, streams: list[Tensor]) -> Tensor:
        keys, values = self.keys(streams[0]), self.values(streams[-1])
        with torch.autocast(keys.device.type, enabled=False):
            return (self.attention(keys.float()).softmax(1).mT @ values.float()).flatten(1)
