"""Sharing work between threads, and between the jobs of a cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from sasvkit.base.errors import SasvkitError


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cores_a_rank() -> int:
    return max(cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)


def compute_threads() -> int:
    """Threads for a model that does not run in torch. Like torch, it obeys OMP_NUM_THREADS."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return int(limit) if limit.isdecimal() and int(limit) else _cores_a_rank()


def reading_threads() -> int:
    """Threads that decode audio ahead of the model."""
    return min(_cores_a_rank(), 8)


def loader_workers(on_gpu: bool) -> int:
    """Processes that make training batches. Beside a model on the CPU, reading takes no time worth sharing."""
    return min(_cores_a_rank() - 1, 8) if on_gpu else 0


def prefetch[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, ahead: int = 0
) -> Iterator[Result]:
    """`map` in order on threads. So that memory stays bounded, it works only `threads` or `ahead` items ahead."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max(threads, ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


@dataclass(frozen=True)
class Shard:
    """Job `index` (from 0) of `count`."""

    index: int = 0
    count: int = 1

    @classmethod
    def of(cls, job: int | None = None, jobs: int | None = None) -> Shard:
        """From Kaldi's `--job J --nj N`, or else from torchrun's environment."""
        if job is None:
            return cls(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
        if jobs is None or not 1 <= job <= jobs:
            raise SasvkitError(f"--job {job} needs --nj N with 1 <= job <= N.")
        return cls(job - 1, jobs)

    @property
    def name(self) -> str:
        return f"job-{self.index + 1}-of-{self.count}"

    @property
    def share(self) -> slice:
        return slice(self.index, None, self.count)


WHOLE = Shard()


def thread_count(shard: Shard, jobs: int | None) -> int:
    """One thread for each job of a launcher; on its own, `--nj` threads or one for each core."""
    return 1 if shard.count > 1 else jobs or cores()
