import math
import statistics

import pytest
import torch

from sasvkit.base.config import OcSoftmaxConfig
from sasvkit.base.config_file import load_config
from sasvkit.models.losses import ArcFace, Objective, OwnSpeakerLoss, build_objective
from sasvkit.models.network import logit_difference
from sasvkit.models.oc_softmax import OcSoftmax, OneClassClassifier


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


@pytest.mark.parametrize("classes", [[0, 1, 0, 0, 1], [1, 1, 0, 1, 1], [1] * 5])
def test_compactness_adds_the_variance_of_genuine_scores_alone(classes):
    logits = torch.randn(5, 2, requires_grad=True)
    genuine = [first - second for (first, second), label in zip(logits.tolist(), classes) if label == 0]
    plain, compact = (
        build_objective(load_config("cm", None, settings), 8, 0, (3, 1))(
            torch.randn(5, 8), logits, None, torch.tensor(classes)
        )
        for settings in ([], ["training.compactness=0.6"])
    )
    variance = statistics.variance(genuine) if len(genuine) > 1 else 0
    assert (compact - plain).item() == pytest.approx(0.6 * variance, abs=1e-5)
    assert torch.autograd.grad(compact, logits)[0].isfinite().all()


def test_sub_centre_arcface_is_equation_8_on_each_speakers_nearest_centre():
    loss, embeddings = ArcFace(8, 3, margin=0.3, scale=30, sub_centres=4), torch.randn(5, 8)
    speakers, terms = [0, 1, 2, 1, 0], []
    for embedding, speaker in zip(embeddings, speakers):
        nearest = [
            max(own, key=lambda it: torch.cosine_similarity(it, embedding, dim=0)) for own in loss.prototypes.split(4)
        ]
        terms.append(equation_8(embedding, torch.stack(nearest), speaker))
    assert loss(embeddings, torch.tensor(speakers)).item() == pytest.approx(sum(terms) / 5, rel=1e-4)


def test_oc_softmax_is_the_papers_loss_and_scores_by_the_cosine():
    classifier, embeddings, classes = OneClassClassifier(8, OcSoftmaxConfig()), torch.randn(4, 8), [0, 1, 1, 0]
    embeddings[1::2] += 8 * classifier.direction.detach()  # one of each class lies near the bona fide direction
    cosines = torch.cosine_similarity(embeddings, classifier.direction[None]).tolist()
    terms = [math.log1p(math.exp(20 * ((0.9, 0.2)[y] - cosine) * (-1) ** y)) for cosine, y in zip(cosines, classes)]
    logits = classifier(embeddings)
    loss = Objective(None, (3, 1), OcSoftmax(OcSoftmaxConfig()))(embeddings, logits, None, torch.tensor(classes))
    assert loss.item() == pytest.approx((3 * terms[0] + terms[1] + terms[2] + 3 * terms[3]) / 8, rel=1e-5)
    assert logit_difference(logits).tolist() == pytest.approx([20 * (cosine - 0.55) for cosine in cosines], abs=1e-4)


def test_an_own_speaker_loss_sees_no_spoofs_and_gets_a_gradient_without_any_speaker():
    inner, embeddings = ArcFace(8, 3, margin=0.3, scale=30), torch.randn(3, 8)
    inner.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[1].tolist()))
    loss, seen = OwnSpeakerLoss("mine:Loss", inner), []
    loss(embeddings, torch.tensor([2, -1, 0]))
    loss(embeddings, torch.full((3,), -1)).backward()
    assert seen == [[2, 0]] and not inner.prototypes.grad.any()
