"""Everything that a killed run needs to go on as if nothing had happened."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from sasvkit.base.storage import Record, read_arrays, write_arrays


@dataclass
class Progress:
    """`position` counts the examples of the current epoch that are used up."""

    backbone_marks: list[str]
    phase: int = 0
    epoch: int = 0
    position: int = 0
    step: int = 0
    epoch_loss: float = 0.0
    epoch_steps: int = 0
    history: list[Record] = field(default_factory=list)
    best: Record | None = None
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass
class Checkpoint:
    progress: Progress
    weights: dict[str, Tensor] = field(default_factory=dict)
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    moments: dict[str, Tensor] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        arrays, record = read_arrays(path)
        checkpoint = cls(Progress(**record["progress"]))
        for name, array in arrays.items():
            group, _, key = name.partition("/")
            getattr(checkpoint, group)[key] = torch.tensor(array)
        return checkpoint

    def write(self, path: Path, identity: Record) -> None:
        arrays = {
            f"{group}/{key}": tensor.cpu().numpy()
            for group in ("weights", "best_weights", "moments")
            for key, tensor in getattr(self, group).items()
        }
        write_arrays(path, arrays, {"identity": identity, "progress": asdict(self.progress)})

    def capture(self, model: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        self.weights = model.state_dict()
        states = optimiser.state_dict()["state"]
        self.moments = {f"{index}.{name}": value for index, state in states.items() for name, value in state.items()}

    def restore_moments(self, optimiser: torch.optim.Optimizer) -> None:
        states: dict[int, dict[str, Any]] = {}
        for key, value in self.moments.items():
            index, _, name = key.partition(".")
            states.setdefault(int(index), {})[name] = value
        optimiser.load_state_dict({**optimiser.state_dict(), "state": states})
