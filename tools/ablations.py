"""USE's ablations and the baselines at the size of recipes/cpu.yaml, and each one's paired difference from the first.

Run it in a recipe folder after stage 2 of that recipe. Finished rows are kept in exp-ablations/, so a rerun does only
what is left. It prints Markdown. Nothing is chosen from these eval figures.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Branch(NamedTuple):
    task: str
    recipe: str
    settings: list[str]
    inputs: tuple[str, ...] = ()  # the branches whose embeddings it reads


EXPERIMENT = Path("exp-ablations")
HEADS_ONLY = ["training.epochs=0"]
# The baselines are cut down until a whole system trains within 20 minutes on two cores.
SMALL = ["training.batch_size=16", "training.lr=1e-3"]
FROM_SCRATCH = [*SMALL, "training.augment.acoustic=0.5"]
WAV2VEC2 = [*SMALL, "model.backbone=facebook/wav2vec2-base-960h", "model.layers=4", "audio.window=48000"]
BRANCHES = {
    "fill-cache": Branch("cm", "cpu.yaml", [*HEADS_ONLY, "model.layer_fusion=last", "training.warmup.epochs=1"]),
    "asv": Branch("asv", "cpu.yaml", []),
    "cm": Branch("cm", "cpu.yaml", []),
    "cm-summed": Branch("cm", "cpu.yaml", [*HEADS_ONLY, "model.layer_fusion=weighted-sum"]),
    "ecapa": Branch("asv", "ecapa-aasist.yaml", [*FROM_SCRATCH, "model.channels=256", "training.epochs=25"]),
    "aasist": Branch("cm", "ecapa-aasist.yaml", [*FROM_SCRATCH, "audio.window=8000", "training.epochs=3"]),
    "mlp": Branch("sasv", "embedding-fusion.yaml", [], ("ecapa", "aasist")),
    "ska-tdnn": Branch(
        "sasv", "ska-tdnn.yaml", [*FROM_SCRATCH, "model.channels=128", "audio.window=32240", "training.epochs=20"]
    ),
    "cascade-asv": Branch(
        "asv", "cascade.yaml", [*WAV2VEC2, *HEADS_ONLY, "model.channels=256", "training.warmup.epochs=10"]
    ),
    "cascade-cm": Branch(
        "cm",
        "cascade.yaml",
        [*WAV2VEC2, "training.warmup.epochs=2", "training.epochs=1", "training.epoch_size=480", "training.ramp=0.1"],
    ),
}
# Changes to cpu.yaml that are made to both of its branches.
VARIANTS = {
    "unprompted": HEADS_ONLY,
    "no-refiner": [*HEADS_ONLY, "model.refiner=false"],
    "last-layer": [*HEADS_ONLY, "model.layer_fusion=last"],
    "no-wavelet": ["model.prompts={regular: 23, wavelet: 0}"],
    "shared-4": ["model.shared_layers=4"],
}
for variant, variant_settings in VARIANTS.items():
    BRANCHES[f"asv-{variant}"] = Branch("asv", "cpu.yaml", variant_settings)
    BRANCHES[f"cm-{variant}"] = Branch("cm", "cpu.yaml", variant_settings)
# Each row of the table, and its branches. A branch of task sasv decides alone.
ROWS = {
    "use": ["asv", "cm"],
    **{name: [f"asv-{name}", f"cm-{name}"] for name in VARIANTS},
    "no-attention": ["asv-unprompted", "cm-summed"],
    "ecapa-aasist": ["ecapa", "aasist"],
    "embedding-fusion": ["ecapa", "aasist", "mlp"],
    "ska-tdnn": ["ska-tdnn"],
    "cascade": ["cascade-asv", "cascade-cm"],
}
HEADERS = ["min a-DCF", "SV-EER", "CM-EER"]
FORMATS = {"min_adcf": ".3f", "sv_eer": ".1%", "cm_eer": ".1%"}


def sasvkit(*arguments: object) -> str:
    """Run a command on the experiment, and return what it prints."""
    command = [sys.executable, "-m", "sasvkit", *map(str, arguments)]
    environment = os.environ | {"SASVKIT_EXP": str(EXPERIMENT)}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment).stdout


def repeated(option: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def seeded(name: str, seed: int) -> str:
    """The name of a branch's run. All runs are in one experiment, so that they share its cache."""
    return f"{name}-seed{seed}" if seed else name


def settings_of(name: str, seed: int) -> list[str]:
    branch = BRANCHES[name]
    settings = [*branch.settings, f"training.seed={seed}"]
    if branch.inputs:
        settings.append(f"model.inputs=[{', '.join(seeded(each, seed) for each in branch.inputs)}]")
    return settings


def cpu_minutes_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60


def train_once(name: str, branch: Branch) -> float:
    """Train the branch unless that is done, and return the CPU minutes that it took."""
    minutes_file = EXPERIMENT / name / "cpu-minutes"
    if not minutes_file.exists():
        before = cpu_minutes_so_far()
        options = ["--task", branch.task, "--config", branch.recipe, *repeated("--set", branch.settings)]
        sasvkit("train-branch", "--branch", name, *options)
        minutes_file.write_text(str(cpu_minutes_so_far() - before))
    return float(minutes_file.read_text())


def train(name: str, seed: int) -> float:
    return train_once(seeded(name, seed), BRANCHES[name]._replace(settings=settings_of(name, seed)))


def fuse(row: str, seed: int, folder: Path) -> list[object]:
    """Fuse a run of the row, keep its eval scores in `folder`, and return the options that name it to `evaluate`."""
    fused = [name for name in ROWS[row] if BRANCHES[name].task == "sasv"] or ROWS[row]
    branches = repeated("--branch", [seeded(name, seed) for name in fused])
    sasvkit("fuse", "--method", "cascade" if row == "cascade" else "llr", *branches)
    scores = shutil.copy(EXPERIMENT / "fusion/eval/scores", folder / seeded(row, seed))
    cms = [EXPERIMENT / seeded(name, seed) / "eval/scores" for name in fused if BRANCHES[name].task == "cm"]
    return ["--name", row, "--scores", scores, "--cm", cms[0] if cms else "-"]


def compare(rows: list[str], seeds: list[int]) -> dict:
    """What `evaluate --json` gives for all runs of the rows on eval."""
    with tempfile.TemporaryDirectory() as folder:
        systems = [option for row in rows for seed in seeds for option in fuse(row, seed, Path(folder))]
        if len(rows) == len(seeds) == 1:
            systems = systems[2:]  # one system takes no name
        found = json.loads(sasvkit("evaluate", *systems, "--key", "data/eval/trials", "--bootstrap", 1000, "--json"))
    return found if "results" in found else {"results": [found], "differences": [], "seeds": []}


def with_interval(value: float | None, interval: list[float] | None, style: str) -> str:
    if value is None or interval is None:
        return "-"
    return f"{value:{style}} ({interval[0]:{style}} to {interval[1]:{style}})"


def figure_cells(found: dict, number: int) -> list[str]:
    """A row's metrics: of one seed with their 95% intervals, and of several as their mean and deviation."""
    if not found["seeds"]:
        result = found["results"][number]
        return [with_interval(result[key], result["intervals"].get(key), style) for key, style in FORMATS.items()]
    mean, deviation = found["seeds"][number]["mean"], found["seeds"][number]["deviation"]
    return [f"{mean[key]:{style}} ± {deviation[key]:{style}}" if key in mean else "-" for key, style in FORMATS.items()]


def print_table(headers: list[str], rows: Iterable[list[str]]) -> None:
    print("|", " | ".join(headers), "|")
    print("|---" * len(headers) + "|")
    for cells in rows:
        print("|", " | ".join(cells), "|")


def print_differences(found: dict) -> None:
    differences = found["mean_differences"] if found["seeds"] else found["differences"]
    if not differences:
        return
    rows = []
    for each in differences:
        cells = [with_interval(each["observed"].get(key), each[key], f"+{style}") for key, style in FORMATS.items()]
        rows.append([each["system"], *cells])
    print()
    print_table([f"System minus {differences[0]['baseline']}", *HEADERS], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS), help="the first is the baseline")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="train each row once with each")
    options = parser.parse_args()
    rows, seeds = list(dict.fromkeys(options.rows)), list(dict.fromkeys(options.seeds))
    names = list(dict.fromkeys(name for row in rows for name in ROWS[row]))
    if any(BRANCHES[name].recipe == "cpu.yaml" for name in names):
        train("fill-cache", 0)  # so that no row pays for the cache that they share
    minutes = {name: statistics.fmean([train(name, seed) for seed in seeds]) for name in names}
    runs = [seeded(name, seed) for name in names for seed in seeds]
    sasvkit("score", "data/dev", "data/eval", *repeated("--branch", runs))  # one pass of the backbone serves all heads
    described = json.loads(sasvkit("info", "--json"))["branches"]
    parameters = {name: sum(described[seeded(name, seeds[0])]["parameters"].values()) for name in names}

    found = compare(rows, seeds)
    table = []
    for number, row in enumerate(rows):
        row_parameters = sum(parameters[name] for name in ROWS[row])
        row_minutes = sum(minutes[name] for name in ROWS[row])
        table.append([row, *figure_cells(found, number), f"{row_parameters / 1e6:.2f}M", f"{row_minutes:.0f}"])
    print_table(["System", *HEADERS, "Trained parameters", "CPU minutes"], table)
    print_differences(found)


if __name__ == "__main__":
    main()
