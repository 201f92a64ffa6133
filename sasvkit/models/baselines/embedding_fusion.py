"""An MLP on a trial's enrolment ASV, test ASV and test CM embeddings: the soft-gating paper's Baseline 2."""

from itertools import pairwise

from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.heads import Head


class EmbeddingFusion(Head):
    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        sizes = [width, *(max(config.embedding // divisor, 1) for divisor in (1, 2, 4))]
        self.size = sizes[-1]
        layers = (nn.Sequential(nn.Linear(inputs, outputs), nn.LeakyReLU(0.3)) for inputs, outputs in pairwise(sizes))
        self.embed = nn.Sequential(*layers)

    def pool(self, streams: list[Tensor]) -> Tensor:
        """The three unit embeddings side by side (B, D), scaled so that each value is near 1 in size."""
        return streams[0] * (streams[0].shape[1] / 3) ** 0.5
