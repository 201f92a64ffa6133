"""Everything that a killed run needs to go on as if nothing had happened.

No random state is stored, because each step seeds itself from its place in the run.
"""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from sasvkit.base.records import CheckpointRecord

Tensors = dict[str, Tensor]


def _best_group(place: int) -> str:
    return f"best_weights{place or ''}"


@dataclass
class Checkpoint:
    """In the file, each tensor's name starts with its group and a slash."""

    record: CheckpointRecord
    weights: Tensors  # the learner's, now
    best_weights: list[Tensors]  # the learner's snapshots after the best epochs so far, the best first
    moments: Tensors  # the optimiser's

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        record, arrays = CheckpointRecord.read_with_arrays(path)
        groups: dict[str, Tensors] = defaultdict(dict)
        for full_name, array in arrays.items():
            group, _, name = full_name.partition("/")
            groups[group][name] = torch.tensor(array)
        weights, moments = groups.pop("weights"), groups.pop("moments", {})
        return cls(record, weights, [groups[_best_group(place)] for place in range(len(groups))], moments)

    def write(self, path: Path) -> None:
        groups = {"weights": self.weights, "moments": self.moments}
        groups |= {_best_group(place): weights for place, weights in enumerate(self.best_weights)}
        arrays = {}
        for group, tensors in groups.items():
            for name, tensor in tensors.items():
                arrays[f"{group}/{name}"] = tensor.cpu().numpy()
        self.record.write_with_arrays(path, arrays)
