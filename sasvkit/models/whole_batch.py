"""Statistics of the batch that all ranks of a training job hold together, so that their number does not matter.

Every rank has as many examples, and all must call the same functions in the same order.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode


def rank_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


class _MeanOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor) -> Tensor:
        total = values.contiguous().clone()
        distributed.all_reduce(total)
        return total / rank_count()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        return _MeanOverRanks.apply(gradient)


def _mean(values: Tensor, axes: Sequence[int]) -> Tensor:
    own = values.mean(list(axes), keepdim=True)
    return own if rank_count() == 1 else _MeanOverRanks.apply(own)


def moments(values: Tensor, axes: Sequence[int] = (0,)) -> tuple[Tensor, Tensor, int]:
    """The mean and the biased variance along `axes` and over all ranks, and the number of values behind each."""
    mean = _mean(values, axes)
    variance = _mean((values - mean).square(), axes)
    return mean, variance, values.numel() // mean.numel() * rank_count()


def shared_coin(probability: float, device: torch.device) -> bool:
    """One toss for all ranks."""
    heads = torch.rand(()) < probability
    if probability and rank_count() > 1:
        heads = heads.to(device, torch.int32)
        distributed.broadcast(heads, 0)
    return bool(heads)


def _batch_norm(
    values: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensor:
    """`F.batch_norm` in training, on (B, C, ...). torch's SyncBatchNorm does this too, but only on GPUs."""
    mean, variance, count = moments(values.float(), axes=[0, *range(2, values.ndim)])
    if running_mean is not None and running_var is not None:
        running_mean.lerp_(mean.detach().flatten(), momentum)
        running_var.lerp_(variance.detach().flatten() * count / (count - 1), momentum)
    normalised = (values - mean) * (variance + eps).rsqrt()
    if weight is not None:
        normalised = normalised * weight.view_as(mean)
    if bias is not None:
        normalised = normalised + bias.view_as(mean)
    return normalised.to(values.dtype)


class _WholeBatchNorms(TorchFunctionMode):
    def __torch_function__(self, func: Callable, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        takes_statistics = func is F.batch_norm and kwargs["training"]
        return (_batch_norm if takes_statistics else func)(*args, **kwargs)


def whole_batch_norms() -> AbstractContextManager[Any]:
    """Within it, every batch normalisation sees all ranks, in a user's own head too."""
    return _WholeBatchNorms() if rank_count() > 1 else nullcontext()
