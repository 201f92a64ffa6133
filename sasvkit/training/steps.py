"""What is measured in a step of training, and its means over an epoch."""

from collections.abc import Mapping
from typing import NamedTuple

from sasvkit.base.records import EpochResult, EpochSums


class StepResult(NamedTuple):
    """`gradient_norms` are taken before clipping: of `all` weights, and of each part that is trained."""

    loss: float
    gradient_norms: dict[str, float]


def add_step(sums: EpochSums, result: StepResult, rates: Mapping[str, float], clips: int, seconds: float) -> None:
    sums.steps += 1
    sums.lr += rates["head"]
    sums.gradient_norm += result.gradient_norms["all"]
    sums.prompt_gradient_norm += result.gradient_norms.get("prompts", 0.0)
    sums.clips += clips
    sums.seconds += seconds


def set_means(result: EpochResult, sums: EpochSums, trains_prompts: bool) -> None:
    if not sums.steps:  # the epoch ran before a checkpoint that has no sums
        return
    result.lr = sums.lr / sums.steps
    result.gradient_norm = sums.gradient_norm / sums.steps
    result.prompt_gradient_norm = sums.prompt_gradient_norm / sums.steps if trains_prompts else None
    result.clips_per_second = sums.clips / sums.seconds
