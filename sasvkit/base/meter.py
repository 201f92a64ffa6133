"""What a command cost, for `run.sh --dry-run`. Nothing is written unless SASVKIT_METER names a folder."""

import os
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

VARIABLE = "SASVKIT_METER"
_loops: list[tuple[str, int, float]] = []


def note_loop(work: str, items: int, seconds: float) -> None:
    """For a loop whose time grows with the data."""
    if VARIABLE in os.environ and items:
        _loops.append((work, items, seconds))


@contextmanager
def timed(work: str, items: int) -> Iterator[None]:
    began = time.monotonic()
    yield
    note_loop(work, items, time.monotonic() - began)


def _peak_bytes() -> int:
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def _peak_gpu_bytes() -> int:
    torch = sys.modules.get("torch")
    return torch.cuda.max_memory_reserved() if torch and torch.cuda.is_initialized() else 0


@contextmanager
def metering(arguments: Sequence[str]) -> Iterator[None]:
    began = time.monotonic() - time.process_time()  # Python's own start counts too
    try:
        yield
    finally:
        if VARIABLE in os.environ:
            from sasvkit.base.records import CommandCost

            cost = CommandCost(
                arguments=list(arguments),
                seconds=time.monotonic() - began,
                loops=_loops,
                peak_bytes=_peak_bytes(),
                peak_gpu_bytes=_peak_gpu_bytes(),
            )
            cost.write(Path(os.environ[VARIABLE], f"{uuid.uuid4().hex}.json"))
