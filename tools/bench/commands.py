"""Scoring as whole processes, from start-up to the last score."""

import shutil
import sys
from pathlib import Path

import soundfile

from tools.bench.measure import SASVKIT, Cost, median_cost, print_heading, print_row, run_process
from tools.bench.stock import WINDOW
from tools.bench.subject import Subject, clips


def write_trials(folder: Path, count: int) -> list[str]:
    """Write so many clips, and a list `trials` that tests each against the first. Return the clips' names."""
    names = [f"{number}.wav" for number in range(count)]
    for name, clip in zip(names, clips(count, WINDOW)):
        soundfile.write(folder / name, clip, 16_000)
    (folder / "trials").write_text("".join(f"{names[0]} {name}\n" for name in names))
    return names


def run(subject: Subject, repeats: int) -> None:
    subject.export_int8()
    print_heading("Both branches, whole processes", "Audio", "System", "Seconds", "Times stock", "Peak memory, GB")
    for count in (1, 2048 if subject.on_gpu else 8):
        files = write_trials(subject.folder, count)
        commands = {"stock": [sys.executable, "-m", "tools.bench.stock", subject.backbone, "exp", *files]}
        for precision in ["bf16"] if subject.on_gpu else ["fp32", "int8"]:
            commands[precision] = [*SASVKIT, "score", "trials", "--precision", precision]

        costs: dict[str, list[Cost]] = {name: [] for name in commands}
        for _ in range(repeats if count == 1 else 1):
            for name, command in commands.items():
                for stored_results in subject.experiment.root.glob("*/trials"):
                    shutil.rmtree(stored_results)
                costs[name].append(run_process(command, subject.folder))
        stock_seconds = median_cost(costs["stock"]).seconds
        for name in commands:
            seconds, gigabytes = median_cost(costs[name])
            print_row(f"{count} x 4 s", name, seconds, stock_seconds / seconds, gigabytes)
