"""The training objectives of the three tasks."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ArcFace(nn.Module):
    """Eq. 8."""

    def __init__(self, size: int, speakers: int, margin: float, scale: float) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(speakers, size)))
        self.margin, self.scale = margin, scale

    def forward(self, embeddings: Tensor, speakers: Tensor) -> Tensor:
        """The mean over the rows whose speaker is known, that is not -1."""
        cosines = F.normalize(embeddings) @ F.normalize(self.prototypes).T
        labels = speakers.clamp(min=0)
        own = cosines.gather(1, labels[:, None])
        angle = own.clamp(-1 + 1e-6, 1 - 1e-6).acos() + self.margin
        # Past π the cosine would rise again and reward a worse angle.
        shifted = torch.where(angle < math.pi, angle.cos(), own - 1 + math.cos(self.margin))
        losses = F.cross_entropy(self.scale * cosines.scatter(1, labels[:, None], shifted), labels, reduction="none")
        known = speakers >= 0
        return (losses * known).sum() / known.sum().clamp(min=1)


class Objective(nn.Module):
    """ArcFace where there are speakers, plus weighted cross-entropy where there are two classes."""

    class_weights: Tensor

    def __init__(self, speaker_loss: ArcFace | None, class_weights: tuple[float, float]) -> None:
        super().__init__()
        self.speaker_loss = speaker_loss
        self.register_buffer("class_weights", torch.tensor(class_weights, dtype=torch.float32), persistent=False)

    def forward(self, embeddings: Tensor, logits: Tensor | None, speakers: Tensor, rejected: Tensor) -> Tensor:
        loss = embeddings.new_zeros(())
        if self.speaker_loss is not None:
            loss = loss + self.speaker_loss(embeddings, speakers)
        if logits is not None:
            loss = loss + F.cross_entropy(logits, rejected.long(), self.class_weights)
        return loss
