"""The training losses: ArcFace over speakers, and weighted cross-entropy over accepting and rejecting."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sasvkit.base.labels import NO_SPEAKER

MAX_COSINE = 1 - 1e-6  # the arc cosine's gradient is infinite at 1


class ArcFace(nn.Module):
    """Eq. 8, also called AAM-softmax (Deng et al., 2019)."""

    def __init__(self, size: int, speakers: int, margin: float, scale: float) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(speakers, size)))
        self.margin = margin
        self.scale = scale

    def _with_margin(self, cosines: Tensor) -> Tensor:
        """cos θ → cos(θ + m)."""
        angles = cosines.clamp(-MAX_COSINE, MAX_COSINE).acos() + self.margin
        # Past π the cosine would rise again and reward a worse angle. A straight line continues it from there.
        return torch.where(angles < math.pi, angles.cos(), cosines - 1 + math.cos(self.margin))

    def forward(self, embeddings: Tensor, speakers: Tensor) -> Tensor:
        """The mean loss of the embeddings (B, E) whose speaker (B,) is known."""
        cosines = F.normalize(embeddings) @ F.normalize(self.prototypes).T  # (B, speakers)
        labels = speakers.clamp(min=0)
        own_cosines = cosines.gather(1, labels[:, None])
        logits = self.scale * cosines.scatter(1, labels[:, None], self._with_margin(own_cosines))
        losses = F.cross_entropy(logits, labels, reduction="none")
        known = speakers != NO_SPEAKER
        return (losses * known).sum() / known.sum().clamp(min=1)


class Objective(nn.Module):
    """ArcFace if the branch has a speaker loss, plus weighted cross-entropy if it has logits."""

    class_weights: Tensor  # of the examples to accept, and of those to reject

    def __init__(self, speaker_loss: ArcFace | None, class_weights: tuple[float, float]) -> None:
        super().__init__()
        self.speaker_loss = speaker_loss
        self.register_buffer("class_weights", torch.tensor(class_weights, dtype=torch.float32), persistent=False)

    def forward(self, embeddings: Tensor, logits: Tensor | None, speakers: Tensor, classes: Tensor) -> Tensor:
        """Embeddings (B, E) against speaker numbers (B,), and logits (B, 2) against classes (B,), 1 for rejecting."""
        loss = embeddings.new_zeros(())
        if self.speaker_loss is not None:
            loss = loss + self.speaker_loss(embeddings, speakers)
        if logits is not None:
            loss = loss + F.cross_entropy(logits, classes, weight=self.class_weights)
        return loss
