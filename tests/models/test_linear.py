"""These tests guard the private torch operator that models/linear.py calls."""

import pytest
import torch
from torch.nn import functional as F

from sasvkit.models.linear import HAS_ONEDNN, linear


@pytest.mark.parametrize("swish", [False, True])
@pytest.mark.parametrize("frozen", [False, True])
def test_values_and_gradients_are_torchs(swish, frozen):
    rows = torch.randn(3, 5, 8, requires_grad=True)
    weight = torch.randn(4, 8, requires_grad=not frozen)
    bias = torch.randn(4, requires_grad=not frozen)
    expected = F.linear(rows, weight, bias)
    if swish:
        expected = F.silu(expected)
    with torch.no_grad():
        torch.testing.assert_close(linear(rows, weight, bias, swish), expected)

    found = linear(rows, weight, bias, swish)
    torch.testing.assert_close(found, expected)
    trained, direction = [rows] if frozen else [rows, weight, bias], torch.randn_like(expected)
    torch.testing.assert_close(*(torch.autograd.grad(output, trained, direction) for output in (found, expected)))


@pytest.mark.skipif(not HAS_ONEDNN, reason="the fast kernel is for x86 processors")
@pytest.mark.parametrize("training", [False, True])
def test_fp32_products_do_not_fall_back_to_the_slow_kernel(training, monkeypatch):
    monkeypatch.delattr(F, "linear")
    rows, weight = torch.randn(5, 8, requires_grad=True), torch.randn(4, 8)
    with torch.set_grad_enabled(training):
        torch.testing.assert_close(linear(rows, weight), rows @ weight.T)
