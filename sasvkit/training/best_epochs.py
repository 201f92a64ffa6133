"""Keeps the weights of the best epochs, and averages them."""

from collections.abc import Callable

import torch

from sasvkit.base.records import EpochResult, Progress
from sasvkit.training.checkpoint import Tensors


def keep_if_among_best(
    progress: Progress, kept: list[Tensors], count: int, result: EpochResult, weights: Callable[[], Tensors]
) -> None:
    """`kept` has the weights of `progress.best` and of its runners-up, which are at most `count` together.

    The dev loss breaks ties, since a CM's dev EER often stays at zero.
    """
    results = [progress.best, *progress.runners_up] if progress.best else []
    place = sum((other.dev_eer, other.dev_loss) <= (result.dev_eer, result.dev_loss) for other in results)
    if place >= count:
        return
    results.insert(place, result)
    progress.best, *progress.runners_up = results[:count]
    del kept[count - 1 :]  # before the new copy is made, since a tuned backbone is large
    kept.insert(place, weights())


def mean_weights(kept: list[Tensors]) -> Tensors:
    """Running statistics are averaged too. Counters are those of the first."""
    means = {}
    for name, first in kept[0].items():
        if first.is_floating_point():
            # In fp64, weights that never moved come out exactly as they were.
            means[name] = torch.stack([weights[name] for weights in kept]).double().mean(dim=0).to(first.dtype)
        else:
            means[name] = first
    return means
