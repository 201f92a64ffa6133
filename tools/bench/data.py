"""The commands that make sets, copies and comparisons, each on a small and on a large input."""

from pathlib import Path

import numpy as np

from tools.bench.measure import SASVKIT, print_heading, print_row, run_process
from tools.bench.scale import numbered, set_of_one_file, write_labelled_scores


def lists(folder: Path, count: int) -> None:
    for name in ("a", "b"):
        set_of_one_file(folder / name, numbered(name + "{:08}", np.arange(count)))
    commands = {
        "subset-data, half": ["subset-data", "a", count // 2, "half", "--overwrite"],
        "combine-data, two sets": ["combine-data", "both", "a", "b", "--overwrite"],
    }
    for title, command in commands.items():
        print_row(title, f"{count:,} utterances", *run_process([*SASVKIT, *command], folder))


def copies(folder: Path, count: int) -> None:
    data = set_of_one_file(folder / f"clips-{count}", numbered("u{}", np.arange(count)))
    size = f"{count:,} clips of 4 s"
    for kind in ("acoustic", "transmission", "vocoded"):
        print_row(f"augment --kind {kind}", size, *run_process([*SASVKIT, "augment", data.path, "--kind", kind]))
    command = ["prepare-data", "cm-folder", f"{data.path}_acoustic/copies", "--label", "spoof", "--trim-silence"]
    print_row("prepare-data --trim-silence", size, *run_process([*SASVKIT, *command, "--name", f"t{count}"], folder))


def comparisons(folder: Path, count: int) -> None:
    for system in (0, 1):
        write_labelled_scores(folder / f"system{system}", count, system)
    commands = {
        "evaluate, two systems with 1,000 paired draws": ["--scores", "system1", "--bootstrap", 1000],
        "evaluate with a report": ["--report", "report"],
    }
    for title, options in commands.items():
        print_row(
            title, f"{count:,} trials", *run_process([*SASVKIT, "evaluate", "--scores", "system0", *options], folder)
        )


def run(folder: Path, large: float) -> None:
    """`large` scales the large inputs."""
    folder.mkdir(parents=True, exist_ok=True)
    print_heading("Data commands, whole processes", "Work", "Input", "Seconds", "Peak memory, GB")
    for work, small, largest in ((lists, 1000, 10**6), (copies, 4, 400), (comparisons, 5000, 10**6)):
        for count in sorted({small, max(round(large * largest), small)}):
            work(folder, count)
