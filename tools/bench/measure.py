"""Timing functions and whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SASVKIT = [sys.executable, "-m", "sasvkit"]
# A child's peak counts its parent's memory at the fork, so a small process in between starts it.
_MEASURER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6)
sys.exit(code)
"""


def in_turn(contenders: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Each one's median seconds. They alternate, so that a change in the machine's speed reaches all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(taken) for name, taken in times.items()}


def process(command: list[object], folder: Path) -> tuple[float, float]:
    """A command's seconds and its peak resident GB, mapped files included."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with tempfile.TemporaryFile("w+") as log:
        arguments = [sys.executable, "-c", _MEASURER, *map(str, command)]
        done = subprocess.run(arguments, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=log, text=True)
        if done.returncode:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()}")
    seconds, gigabytes = map(float, done.stdout.split())
    return seconds, gigabytes


def show(*cells: object) -> None:
    print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    show(*columns)
    show(*["---"] * len(columns))
