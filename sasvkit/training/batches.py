"""Training batches. Each depends only on the seed and its place in the run, so a resumed run sees the same ones."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from sasvkit.base.errors import SasvkitError
from sasvkit.base.parallel import Shard
from sasvkit.training.examples import Example, Examples, UnusableExampleError

MAX_SUBSTITUTES = 100
# Forked workers share the lists. With Python's default, each would copy them and import torch again in every epoch.
START_METHOD = "fork" if sys.platform == "linux" else None


@dataclass
class Batch:
    """Faults travel in it as data, since an exception from a worker would arrive wrapped in its traceback."""

    inputs: Any = None
    speakers: Tensor = field(default_factory=Tensor)  # (B,)
    classes: Tensor = field(default_factory=Tensor)  # (B,), 1 for the examples to reject
    names: list[str] = field(default_factory=list)
    narrowband: list[str] = field(default_factory=list)
    unusable: dict[str, str] = field(default_factory=dict)  # the utterances that were replaced, and why
    failure: str = ""  # why there is no batch at all

    def pin_memory(self) -> Batch:
        if self.inputs is not None:
            self.inputs = self.inputs.pin_memory()
        return self


def weighted_draws(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each index as often as its weight says, unshuffled. With 2.5, all come twice and a random half once more."""
    draws = []
    for weight in np.unique(weights):
        members = np.flatnonzero(weights == weight)
        count = max(round(weight * len(members)), 1)
        repeats, remainder = divmod(count, len(members))
        draws += [np.repeat(members, repeats), rng.choice(members, remainder, replace=False)]
    return np.concatenate(draws)


class Epoch(Dataset):
    """One rank's batches. A batch is looked up by its position: the number of examples that all ranks used before."""

    def __init__(self, examples: Examples, size: int | None, batch_size: int, shard: Shard, seed: list[int]) -> None:
        """`size` is the number of examples in the epoch. With None, each is used as often as its weight says."""
        self.examples = examples
        rng = np.random.default_rng(seed)
        self.draws = weighted_draws(examples.weights, rng.spawn(1)[0])
        self.order = rng.permutation(self.draws)
        self.size = size or len(self.draws)
        self.examples_per_step = batch_size * shard.count
        self.shard = shard
        self.seed = seed

    def rng(self, position: int) -> np.random.Generator:
        return np.random.default_rng([*self.seed, 1 + position, self.shard.index])

    def _draw(self, index: int, rng: np.random.Generator, unusable: dict[str, str]) -> Example:
        """Example `index`, or a random one in its place if it is unusable."""
        for _ in range(MAX_SUBSTITUTES):
            try:
                return self.examples.draw(index, rng)
            except UnusableExampleError as error:
                unusable[error.name] = last_reason = error.reason
                index = int(self.draws[rng.integers(len(self.draws))])
        raise SasvkitError(f"{MAX_SUBSTITUTES} utterances in a row are unusable. The last: {last_reason}")

    def __getitem__(self, position: int) -> Batch:
        # The last step wraps around to the start, so that every rank always has a full batch.
        step_indices = self.order.take(position + np.arange(self.examples_per_step), mode="wrap")
        rng = self.rng(position)
        unusable: dict[str, str] = {}
        try:
            drawn = [self._draw(index, rng, unusable) for index in step_indices[self.shard.share]]
        except (SasvkitError, OSError) as error:
            return Batch(unusable=unusable, failure=str(error))
        return Batch(
            inputs=self.examples.collate([example.values for example in drawn]),
            speakers=torch.tensor([int(example.speaker) for example in drawn]),
            classes=torch.tensor([int(example.rejected) for example in drawn]),
            names=[example.name for example in drawn],
            narrowband=[example.name for example in drawn if example.narrowband],
            unusable=unusable,
        )

    def batches(self, start: int, workers: int, pinned: bool) -> Iterator[Batch]:
        """The batches from position `start` on, made by `workers` processes or, with 0, by this one."""
        positions = range(start, self.size, self.examples_per_step)
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=positions,
            num_workers=workers,
            pin_memory=pinned,
            multiprocessing_context=START_METHOD if workers else None,
        )
        return iter(loader)
