"""USE's head: multi-head factorised attentive pooling (MHFA; Peng et al., 2022), the Refiner and an embedding MLP."""

import torch
from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.heads import Head
from sasvkit.models.linear import Linear


class Refiner(nn.Module):
    """A residual bottleneck on vectors (B, E)."""

    def __init__(self, size: int, width: int, dropout: float) -> None:
        super().__init__()
        self.bottleneck = nn.Sequential(
            nn.Linear(size, width),
            nn.BatchNorm1d(width),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(width, size),
        )
        self.norm = nn.LayerNorm(size)

    def forward(self, vectors: Tensor) -> Tensor:
        return self.norm(vectors + self.bottleneck(vectors))


class Mhfa(Head):
    """The keys decide which frames each pooling head attends to, and the values are what it averages."""

    streams = 2

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.size = config.embedding
        self.keys = nn.Sequential(Linear(width, config.compression), nn.Dropout(config.dropout))
        self.values = nn.Sequential(Linear(width, config.compression), nn.Dropout(config.dropout))
        self.attention = nn.Linear(config.compression, config.pooling_heads)
        self.embed = nn.Sequential(
            # The projection
            nn.Linear(config.pooling_heads * config.compression, self.size),
            nn.LayerNorm(self.size),
            nn.Dropout(config.dropout),
            Refiner(self.size, config.refiner_width, config.dropout) if config.refiner else nn.Identity(),
            # The embedding MLP
            nn.Linear(self.size, self.size),
            nn.BatchNorm1d(self.size),
            nn.PReLU(),
            nn.Dropout(config.dropout),
            nn.Linear(self.size, self.size),
        )

    def pool(self, streams: list[Tensor]) -> Tensor:
        """Keys and values (B, T, D), or one stream that is both → (B, pooling heads × compression)."""
        keys = self.keys(streams[0])
        values = self.values(streams[-1])
        with torch.autocast(keys.device.type, enabled=False):
            weights = self.attention(keys.float()).softmax(dim=1)  # (B, T, heads), summing to 1 over time
            means = weights.mT @ values.float()  # (B, heads, compression)
        return means.flatten(1)
