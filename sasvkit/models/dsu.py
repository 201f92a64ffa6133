"""DSU, domain shifts with uncertainty (Li et al., 2022): an augmentation of the features that a head reads."""

import torch
from torch import Tensor

from sasvkit.models.whole_batch import moments

VARIANCE_FLOOR = 1e-6


def _redraw(statistic: Tensor) -> Tensor:
    """(B, 1, D), with Gaussian noise that is as wide as the statistic's spread over the batch."""
    _, variance, count = moments(statistic)
    spread = (variance * count / (count - 1) + VARIANCE_FLOOR).sqrt()
    return statistic + torch.randn_like(statistic) * spread


def dsu(frames: Tensor) -> Tensor:
    """Give each utterance of (B, T, D) a new mean and deviation over time. The batch needs two or more."""
    variance, mean = torch.var_mean(frames.float(), dim=1, keepdim=True)
    deviation = (variance + VARIANCE_FLOOR).sqrt()
    new_mean = _redraw(mean)
    new_deviation = _redraw(deviation)
    return torch.addcmul(new_mean, frames - mean, new_deviation / deviation)
