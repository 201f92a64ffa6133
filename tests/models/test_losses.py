import math

import pytest
import torch

from sasvkit.models.losses import ArcFace, Objective


def equation_8(embedding, prototypes, speaker, margin=0.3, scale=30):
    cosines = torch.cosine_similarity(embedding[None], prototypes).tolist()
    own = math.exp(scale * math.cos(math.acos(cosines.pop(speaker)) + margin))
    return -math.log(own / (own + sum(math.exp(scale * cosine) for cosine in cosines)))


def test_arcface_is_the_mean_of_equation_8_over_the_known_speakers():
    loss, embeddings = ArcFace(8, 3, margin=0.3, scale=30), torch.randn(4, 8)
    speakers = [1, -1, 0, 2]
    terms = [equation_8(embeddings[row], loss.prototypes, speakers[row]) for row in (0, 2, 3)]
    assert loss(embeddings, torch.tensor(speakers)).item() == pytest.approx(sum(terms) / 3, rel=1e-4)
    assert loss(embeddings, torch.full((4,), -1)).item() == 0


def test_arcface_rises_smoothly_with_the_angle_all_the_way_to_pi():
    loss = ArcFace(3, 2, margin=0.3, scale=1)
    loss.prototypes.data = torch.tensor([[1.0, 0, 0], [0, 0, 1]])  # the second is square to every embedding
    losses = []
    for angle in torch.linspace(0, math.pi, 200).tolist():
        embedding = torch.tensor([[math.cos(angle), math.sin(angle), 0]], requires_grad=True)
        value = loss(embedding, torch.tensor([0]))
        value.backward()
        assert embedding.grad.isfinite().all()
        losses.append(value.item())
    steps = torch.tensor(losses).diff()
    assert steps.min() > 0 and steps.max() < 0.01


def test_the_objective_adds_weighted_cross_entropy_to_the_speaker_loss():
    embeddings, logits = torch.randn(3, 8), torch.randn(3, 2)
    speakers, classes = torch.tensor([1, -1, -1]), torch.tensor([0, 1, 1])
    posteriors = logits.softmax(1).tolist()
    cross_entropy = -(10 * math.log(posteriors[0][0]) + math.log(posteriors[1][1]) + math.log(posteriors[2][1])) / 12
    speaker_loss = ArcFace(8, 3, margin=0.3, scale=30)
    arcface = equation_8(embeddings[0], speaker_loss.prototypes, 1)

    def loss(speaker_loss, logits):
        return Objective(speaker_loss, (10, 1))(embeddings, logits, speakers, classes).item()

    assert loss(None, logits) == pytest.approx(cross_entropy, rel=1e-5)
    assert loss(speaker_loss, None) == pytest.approx(arcface, rel=1e-4)
    assert loss(speaker_loss, logits) == pytest.approx(arcface + cross_entropy, rel=1e-4)
