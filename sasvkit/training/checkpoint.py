"""Everything that a killed run needs to go on as if nothing had happened.

No random state is stored, because each step seeds itself from its place in the run.
"""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from sasvkit.base.records import CheckpointRecord

Tensors = dict[str, Tensor]
# In the file, each tensor's name starts with its group and a slash.
GROUPS = ("weights", "best_weights", "moments")


@dataclass
class Checkpoint:
    record: CheckpointRecord
    weights: Tensors  # the learner's, now
    best_weights: Tensors  # the network's, after the best epoch so far
    moments: Tensors  # the optimiser's

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        record, arrays = CheckpointRecord.read_with_arrays(path)
        groups: dict[str, Tensors] = {group: {} for group in GROUPS}
        for full_name, array in arrays.items():
            group, _, name = full_name.partition("/")
            groups[group][name] = torch.tensor(array)
        return cls(record, **groups)

    def write(self, path: Path) -> None:
        arrays = {}
        for group in GROUPS:
            for name, tensor in getattr(self, group).items():
                arrays[f"{group}/{name}"] = tensor.cpu().numpy()
        self.record.write_with_arrays(path, arrays)
