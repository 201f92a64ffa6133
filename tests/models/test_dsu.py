import torch

from sasvkit.models.dsu import dsu


def test_dsu_is_the_papers_formula():
    frames = torch.randn(4, 50, 6) * (2 + torch.rand(4, 1, 6)) + torch.randn(4, 1, 6)
    mean, deviation = frames.mean(1, keepdim=True), frames.std(1, keepdim=True)
    torch.manual_seed(1)
    beta = mean + torch.randn(4, 1, 6) * mean.std(0)
    gamma = deviation + torch.randn(4, 1, 6) * deviation.std(0)
    torch.manual_seed(1)
    torch.testing.assert_close(dsu(frames), gamma * (frames - mean) / deviation + beta, atol=1e-3, rtol=0)


def test_constant_features_give_finite_values_and_gradients():
    frames = torch.ones(3, 10, 4, requires_grad=True)
    shifted = dsu(frames)
    shifted.sum().backward()
    assert shifted.isfinite().all() and frames.grad.isfinite().all()
