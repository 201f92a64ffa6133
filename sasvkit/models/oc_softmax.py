"""OC-Softmax (Zhang et al., 2021): bona fide speech gathers round one direction, and spoofs need only stay away."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sasvkit.base.config import OcSoftmaxConfig


class OneClassClassifier(nn.Module):
    """Its score is the cosine with the bona fide direction, scaled into a logit that is 0 between the two margins."""

    scale: Tensor
    midpoint: Tensor

    def __init__(self, size: int, config: OcSoftmaxConfig) -> None:
        super().__init__()
        self.direction = nn.Parameter(torch.randn(size) / size**0.5)
        # They are stored with the weights, so that an edited config cannot change the scores.
        self.register_buffer("scale", torch.tensor(config.scale))
        self.register_buffer("midpoint", torch.tensor((config.bona_fide_margin + config.spoof_margin) / 2))

    def forward(self, embeddings: Tensor) -> Tensor:
        """(B, E) → the logits (B, 2) of accepting and rejecting. The second is always 0."""
        cosines = F.normalize(embeddings) @ F.normalize(self.direction, dim=0)
        scores = self.scale * (cosines - self.midpoint)
        return torch.stack([scores, torch.zeros_like(scores)], dim=1)


class OcSoftmax(nn.Module):
    """The paper's loss, log(1 + exp(α (m - cos θ) (-1)^y)), in terms of a `OneClassClassifier`'s scores."""

    def __init__(self, config: OcSoftmaxConfig) -> None:
        super().__init__()
        self.half_gap = config.scale * (config.bona_fide_margin - config.spoof_margin) / 2

    def forward(self, embeddings: Tensor, logits: Tensor, classes: Tensor) -> Tensor:
        """Each example's loss (B,)."""
        scores = logits[:, 0]
        return F.softplus(self.half_gap + torch.where(classes == 0, -scores, scores))
