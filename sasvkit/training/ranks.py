"""The processes of one torchrun job. Without torchrun there is one rank, and nothing is exchanged."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed, nn

from sasvkit.base.parallel import Shard

TIMEOUT = timedelta(hours=2)  # ranks wait for each other while the warm-up cache is built


@dataclass(frozen=True)
class Ranks:
    """All ranks must call the same methods in the same order."""

    shard: Shard
    device: torch.device

    @property
    def is_first(self) -> bool:
        """Only the first rank writes files."""
        return self.shard.index == 0

    @property
    def is_alone(self) -> bool:
        return self.shard.count == 1

    def total(self, values: Tensor) -> Tensor:
        """The sum over all ranks."""
        if not self.is_alone:
            values = values.to(self.device)
            distributed.all_reduce(values)
        return values

    def union(self, own: dict[str, str]) -> dict[str, str]:
        """The entries of all ranks."""
        if self.is_alone:
            return own
        parts: list[Any] = [None] * self.shard.count
        distributed.all_gather_object(parts, own)
        return {key: value for part in parts for key, value in part.items()}

    def gather(self, own: Tensor) -> Tensor:
        """Each rank's rows (B, ...) → the rows of all ranks (ranks × B, ...), for a loss that every rank computes."""
        if self.is_alone:
            return own
        parts = [own.new_empty(own.shape) for _ in range(self.shard.count)]
        distributed.all_gather(parts, own.detach().contiguous())
        if own.requires_grad:
            # Only this rank passes a gradient back through its rows. DDP will divide it by the number of ranks.
            own.register_hook(lambda gradient: gradient * self.shard.count)
        parts[self.shard.index] = own
        return torch.cat(parts)

    def averaging_gradients(self, module: nn.Module) -> nn.Module:
        """The module, wrapped so that its backward pass leaves the mean gradient of all ranks."""
        return module if self.is_alone else nn.parallel.DistributedDataParallel(module)

    def share_buffers(self, module: nn.Module) -> None:
        """Give every rank the first one's running statistics, so that all validate the same model."""
        if not self.is_alone:
            for buffer in module.buffers():
                distributed.broadcast(buffer, 0)


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    ranks = Ranks(Shard.of(), device)
    if not ranks.is_alone:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    yield ranks
    # A rank that fails does not get here. It must exit at once, so that torchrun stops the others.
    if not ranks.is_alone:
        distributed.barrier()
        distributed.destroy_process_group()
