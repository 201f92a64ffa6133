"""Linear maps, which are nine tenths of the work, on the fastest exact kernel.

On a CPU, torch sends fp32 products to MKL, which runs at under half of oneDNN's speed on recent AMD processors. So this
module calls oneDNN's operator, which torch does not promise to keep: pyproject.toml bounds torch's version for that
reason. The public route, `Tensor.to_mkldnn`, copies every input and output and makes a layer 3% to 8% slower.
"""

import platform
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HAS_ONEDNN = platform.machine().lower() in ("x86_64", "amd64") and torch.backends.mkldnn.is_available()


def _onednn_linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None, swish: bool = False) -> Tensor:
    """`rows @ weight.T + bias`, without gradients."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "swish" if swish else "none", [], "")


class _DifferentiableOneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        # Only the weight's gradient needs the rows, so a frozen map does not keep them.
        ctx.save_for_backward(rows if weight.requires_grad else None, weight)
        return _onednn_linear(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = ctx.saved_tensors
        for_rows, for_weight, for_bias = ctx.needs_input_grad
        flat_gradient = gradient.flatten(0, -2)
        return (
            _onednn_linear(gradient, weight.T) if for_rows else None,
            _onednn_linear(flat_gradient.T, rows.flatten(0, -2).contiguous().T) if for_weight else None,
            flat_gradient.sum(0) if for_bias else None,
        )


def _suits_onednn(rows: Tensor, weight: Tensor) -> bool:
    if torch.compiler.is_compiling():  # the compiler and the ONNX exporter choose their own kernels
        return False
    in_fp32 = rows.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return HAS_ONEDNN and rows.is_cpu and in_fp32


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None, swish: bool = False) -> Tensor:
    """(..., inputs) → (..., outputs), followed by the swish activation if asked."""
    if not _suits_onednn(rows, weight):
        output = F.linear(rows, weight, bias)
    elif torch.is_grad_enabled():
        output = _DifferentiableOneDnnLinear.apply(rows, weight, bias)
    else:
        return _onednn_linear(rows, weight, bias, swish)
    return F.silu(output) if swish else output


class Linear(nn.Linear):
    def forward(self, rows: Tensor, swish: bool = False) -> Tensor:
        return linear(rows, self.weight, self.bias, swish)
