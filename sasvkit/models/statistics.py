"""A linear head on the mean and the deviation of the frames.

It has too few parameters to learn a small corpus by heart, so it holds up on other corpora and attacks.
"""

import torch
from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.heads import Head

SMALLEST_VARIANCE = 1e-10  # the square root's gradient is infinite at 0


class Statistics(Head):
    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.size = config.embedding
        self.embed = nn.Sequential(
            nn.BatchNorm1d(2 * width, affine=False),
            nn.Dropout(config.dropout),
            nn.Linear(2 * width, config.embedding),
        )

    def pool(self, streams: list[Tensor]) -> Tensor:
        """(B, T, D) → (B, 2D)."""
        frames = streams[0].float()
        mean = frames.mean(dim=1)
        variance = (frames - mean[:, None]).square().mean(dim=1)
        return torch.cat([mean, variance.clamp(min=SMALLEST_VARIANCE).sqrt()], dim=1)
