"""A phase of training: some epochs on one kind of example, with an optimiser and a schedule of its own."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from sasvkit.training.dev_set import Validation
from sasvkit.training.examples import Examples


@dataclass(kw_only=True)
class Phase:
    name: str
    examples: Examples
    layers: Callable[[Any], Iterable[Tensor]]  # from a batch's inputs to the layer outputs that the network reads
    validate: Callable[[], Validation]
    epochs: int
    batch_size: int
    accumulation: int = 1  # a step takes so many batches
    ramp: float  # the share of the phase in which the learning rate rises
    lr: float
    weight_decay: float
    prompt_lr: float | None = None  # None leaves the prompts alone
    backbone_weights: Sequence[nn.Parameter] = ()  # those of the tuned weights that are trained
    epoch_size: int | None = None


# Building a phase can take hours, as when it fills the warm-up cache. A resumed run builds only those that are left.
PhaseBuilder = Callable[[], Phase]
