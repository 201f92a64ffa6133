"""Linear maps, which are nine tenths of the work, on the fastest exact kernel."""

import platform
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# torch sends fp32 products to MKL, which runs at under half of oneDNN's speed on AMD processors.
_HAS_ONEDNN = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()


def _onednn(rows: Tensor, weight: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, activation, [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows if weight.requires_grad else None, weight)
        return _onednn(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        for_rows, for_weight, for_bias = ctx.needs_input_grad
        flat = gradient.flatten(0, -2)
        return (
            _onednn(gradient, weight.T) if for_rows else None,
            _onednn(flat.T, rows.flatten(0, -2).contiguous().T) if for_weight else None,
            flat.sum(0) if for_bias else None,
        )


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None, swish: bool = False) -> Tensor:
    """(..., in) → (..., out), followed by the swish activation if asked."""
    exact_on_cpu = rows.is_cpu and rows.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if torch.compiler.is_compiling() or not (_HAS_ONEDNN and exact_on_cpu):
        output = F.linear(rows, weight, bias)
    elif torch.is_grad_enabled():
        output = _OneDnnLinear.apply(rows, weight, bias)
    else:
        return _onednn(rows, weight, bias, "swish" if swish else "none")
    return F.silu(output) if swish else output


class Linear(nn.Linear):
    def forward(self, rows: Tensor, swish: bool = False) -> Tensor:
        return linear(rows, self.weight, self.bias, swish)
