"""The training losses: one over speakers, by default ArcFace, and one over accepting and rejecting."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sasvkit.base.config import Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NO_SPEAKER
from sasvkit.base.user_code import users_code
from sasvkit.models.network import logit_difference
from sasvkit.models.oc_softmax import OcSoftmax
from sasvkit.models.own_classes import build_own

MAX_COSINE = 1 - 1e-6  # the arc cosine's gradient is infinite at 1


class ArcFace(nn.Module):
    """Eq. 8, also called AAM-softmax (Deng et al., 2019).

    With several `sub_centres`, each speaker has that many consecutive prototypes, of which the nearest one counts
    (Deng et al., 2020). Noisy or mislabelled clips can then gather round a centre of their own.
    """

    def __init__(self, size: int, speakers: int, margin: float, scale: float, sub_centres: int = 1) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(nn.init.xavier_uniform_(torch.empty(speakers * sub_centres, size)))
        self.sub_centres = sub_centres
        self.margin = margin
        self.scale = scale

    def _with_margin(self, cosines: Tensor) -> Tensor:
        """cos θ → cos(θ + m)."""
        angles = cosines.clamp(-MAX_COSINE, MAX_COSINE).acos() + self.margin
        # Past π the cosine would rise again and reward a worse angle. A straight line continues it from there.
        return torch.where(angles < math.pi, angles.cos(), cosines - 1 + math.cos(self.margin))

    def forward(self, embeddings: Tensor, speakers: Tensor) -> Tensor:
        """The mean loss of the embeddings (B, E) whose speaker (B,) is known."""
        cosines = F.normalize(embeddings) @ F.normalize(self.prototypes).T
        cosines = cosines.unflatten(1, (-1, self.sub_centres)).amax(dim=2)  # (B, speakers)
        labels = speakers.clamp(min=0)
        own_cosines = cosines.gather(1, labels[:, None])
        logits = self.scale * cosines.scatter(1, labels[:, None], self._with_margin(own_cosines))
        losses = F.cross_entropy(logits, labels, reduction="none")
        known = speakers != NO_SPEAKER
        return (losses * known).sum() / known.sum().clamp(min=1)


class OwnLoss(nn.Module):
    """A user's loss. It may return the loss of the batch, or that of each example."""

    def __init__(self, name: str, loss: nn.Module) -> None:
        super().__init__()
        self.name = name
        self.loss = loss

    def forward(self, embeddings: Tensor, *others: Tensor) -> Tensor:
        with users_code(self.name):
            losses = self.loss(embeddings, *others)
        if not isinstance(losses, Tensor) or losses.shape not in [(), (len(embeddings),)]:
            raise SasvkitError(f"{self.name} must return a tensor with one loss, or with one for each example.")
        return losses


class OwnSpeakerLoss(OwnLoss):
    """The user's class sees only the examples that have a speaker."""

    def forward(self, embeddings: Tensor, *others: Tensor) -> Tensor:
        [speakers] = others
        known = speakers != NO_SPEAKER
        if not known.any():  # DDP waits for a gradient of every weight
            return 0 * sum((weight.sum() for weight in self.parameters()), embeddings.sum())
        return super().forward(embeddings[known], speakers[known]).mean()


def genuine_variance(logits: Tensor, classes: Tensor) -> Tensor:
    """The variance of the scores of a batch's examples of class 0, from logits (B, 2). It is 0 with fewer than two."""
    scores = logit_difference(logits)
    is_genuine = classes == 0  # used as a weight, since picking rows would make a GPU wait
    count = is_genuine.sum()
    mean = (scores * is_genuine).sum() / count.clamp(min=1)
    return ((scores - mean).square() * is_genuine).sum() / (count - 1).clamp(min=1)


class Objective(nn.Module):
    """The speaker loss if the branch has one, plus the spoof loss if it has logits."""

    class_weights: Tensor  # of the examples to accept, and of those to reject

    def __init__(
        self,
        speaker_loss: nn.Module | None,
        class_weights: tuple[float, float],
        spoof_loss: nn.Module | None = None,
        compactness: float = 0.0,
    ) -> None:
        """Without a `spoof_loss`, the logits are trained by cross-entropy.

        `compactness` weighs the variance of genuine speech's scores, so that no voice or microphone falls far behind.
        """
        super().__init__()
        self.speaker_loss = speaker_loss
        self.spoof_loss = spoof_loss
        self.compactness = compactness
        self.register_buffer("class_weights", torch.tensor(class_weights, dtype=torch.float32), persistent=False)

    def prototypes_by_class(self, classes: int) -> Tensor | None:
        """A view (classes, sub-centres, E) of the speaker loss's `prototypes`, if it has such."""
        loss = self.speaker_loss.loss if isinstance(self.speaker_loss, OwnLoss) else self.speaker_loss
        prototypes = getattr(loss, "prototypes", None)
        if not isinstance(prototypes, Tensor) or prototypes.ndim != 2 or not classes or len(prototypes) % classes:
            return None
        return prototypes.detach().unflatten(0, (classes, -1))

    def _weighted_spoof_loss(self, embeddings: Tensor, logits: Tensor, classes: Tensor) -> Tensor:
        if self.spoof_loss is None:
            return F.cross_entropy(logits, classes, weight=self.class_weights)
        weights = self.class_weights[classes]
        return (weights * self.spoof_loss(embeddings, logits, classes)).sum() / weights.sum()

    def forward(self, embeddings: Tensor, logits: Tensor | None, speakers: Tensor, classes: Tensor) -> Tensor:
        """Embeddings (B, E) against speaker numbers (B,), and logits (B, 2) against classes (B,), 1 for rejecting."""
        loss = embeddings.new_zeros(())
        if self.speaker_loss is not None:
            loss = loss + self.speaker_loss(embeddings, speakers)
        if logits is not None:
            loss = loss + self._weighted_spoof_loss(embeddings, logits, classes)
            if self.compactness:
                loss = loss + self.compactness * genuine_variance(logits, classes)
        return loss


def _build_speaker_loss(config: Config, size: int, speakers: int) -> nn.Module | None:
    training = config.training
    if config.task == "cm" or config.model.reads_embeddings:
        return None
    if training.speaker_loss == "arcface":
        return ArcFace(size, speakers, training.margin, training.scale, training.sub_centres)
    own = build_own(training.speaker_loss, nn.Module, (size, speakers), training.speaker_loss_settings)
    return OwnSpeakerLoss(training.speaker_loss, own)


def _build_spoof_loss(config: Config, size: int) -> nn.Module | None:
    training = config.training
    if config.task == "asv" or training.spoof_loss == "cross-entropy":
        return None
    if training.spoof_loss == "oc-softmax":
        return OcSoftmax(training.oc_softmax)
    own = build_own(training.spoof_loss, nn.Module, (size,), training.spoof_loss_settings)
    return OwnLoss(training.spoof_loss, own)


def build_objective(config: Config, size: int, speakers: int, class_weights: tuple[float, float]) -> Objective:
    """For embeddings of `size` values. The caller has made sure that the config's own classes may run."""
    speaker_loss, spoof_loss = _build_speaker_loss(config, size, speakers), _build_spoof_loss(config, size)
    return Objective(speaker_loss, class_weights, spoof_loss, config.training.compactness)
