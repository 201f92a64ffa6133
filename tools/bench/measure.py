"""Timing functions and whole processes, and printing Markdown tables."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

SASVKIT = [sys.executable, "-m", "sasvkit"]
# A child's peak counts its parent's memory at the fork, so a small process in between starts it.
_MEASURER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
sys.exit(code)
"""


class Cost(NamedTuple):
    seconds: float
    peak_gigabytes: float  # resident, with mapped files included


def median_cost(costs: Sequence[Cost]) -> Cost:
    seconds, gigabytes = zip(*costs)
    return Cost(statistics.median(seconds), statistics.median(gigabytes))


def time_in_turn(contenders: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each one's median seconds. They alternate, so that a change in the machine's speed reaches all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}


def run_process(command: Sequence[object], folder: Path = Path(), may_reject: bool = False) -> Cost:
    """Run the command in `folder`. Its output is shown only if it fails."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    arguments = [sys.executable, "-c", _MEASURER, *map(str, command)]
    with tempfile.TemporaryFile("w+") as log:
        done = subprocess.run(arguments, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)
        if done.returncode not in (0, int(may_reject)):
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()}")
    seconds, gigabytes = done.stdout.split()
    return Cost(float(seconds), float(gigabytes))


def print_row(*cells: object) -> None:
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(texts), "|", flush=True)


def print_heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))
