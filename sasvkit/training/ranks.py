"""The processes of one torchrun job. Without torchrun there is one rank, and each of these does nothing."""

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
    shard: Shard
    device: torch.device

    @property
    def leads(self) -> bool:
        return self.shard.index == 0

    def total(self, values: Tensor) -> Tensor:
        """The sum over all ranks."""
        if self.shard.count > 1:
            values = values.to(self.device)
            distributed.all_reduce(values)
        return values

    def union(self, own: dict[str, str]) -> dict[str, str]:
        everyone: list[Any] = [own] * self.shard.count
        if self.shard.count > 1:
            distributed.all_gather_object(everyone, own)
        return {key: value for part in everyone for key, value in part.items()}

    def synchronised(self, module: nn.Module) -> nn.Module:
        return nn.parallel.DistributedDataParallel(module) if self.shard.count > 1 else module

    def share_buffers(self, module: nn.Module) -> None:
        """Batch statistics differ between ranks after a step; the first rank's count."""
        if self.shard.count > 1:
            for buffer in module.buffers():
                distributed.broadcast(buffer, 0)


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    shard = Shard.of()
    if shard.count > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    yield Ranks(shard, device)
    if shard.count > 1:  # not after a failure: that rank must exit at once, so that torchrun stops the others
        distributed.barrier()
        distributed.destroy_process_group()
