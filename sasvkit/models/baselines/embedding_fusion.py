"""An MLP on a trial's enrolment ASV, test ASV and test CM embeddings: the soft-gating paper's Baseline 2."""

from itertools import pairwise

from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.heads import Head

EMBEDDINGS_IN_A_TRIAL = 3
LEAKY_SLOPE = 0.3


class EmbeddingFusion(Head):
    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        hidden_sizes = [max(config.embedding // divisor, 1) for divisor in (1, 2, 4)]
        self.size = hidden_sizes[-1]
        self.embed = nn.Sequential()
        for inputs, outputs in pairwise([width, *hidden_sizes]):
            self.embed.append(nn.Sequential(nn.Linear(inputs, outputs), nn.LeakyReLU(LEAKY_SLOPE)))

    def pool(self, streams: list[Tensor]) -> Tensor:
        """The three unit embeddings side by side (B, D), scaled so that their values have a mean square of 1."""
        [trials] = streams
        return trials * (trials.shape[1] / EMBEDDINGS_IN_A_TRIAL) ** 0.5
