"""One table of USE's ablations and the baselines, at the size of recipes/cpu.yaml. Prints Markdown.

Run it in a recipe folder after stage 2 of that recipe. Finished rows are kept in exp-ablations/, so a rerun does only
what is left. Nothing is chosen from these eval figures.
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple


class Branch(NamedTuple):
    task: str
    recipe: str
    settings: list[str]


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
    "mlp": Branch("sasv", "embedding-fusion.yaml", ["model.inputs=[ecapa, aasist]"]),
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
METRIC_FORMATS = {"min_adcf": ".3f", "sv_eer": ".1%", "cm_eer": ".1%"}


def sasvkit(*arguments: object) -> str:
    """Run a command on the experiment, and return what it prints."""
    command = [sys.executable, "-m", "sasvkit", *map(str, arguments), "--exp", str(EXPERIMENT)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def repeated(option: str, values: list[str]) -> list[str]:
    return [word for value in values for word in (option, value)]


def cpu_minutes_so_far() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (usage.ru_utime + usage.ru_stime) / 60


def train(name: str) -> float:
    """Train the branch unless that is done, and return the CPU minutes that it took."""
    task, recipe, settings = BRANCHES[name]
    minutes_file = EXPERIMENT / name / "cpu-minutes"
    if not minutes_file.exists():
        before = cpu_minutes_so_far()
        sasvkit("train-branch", "--branch", name, "--task", task, "--config", recipe, *repeated("--set", settings))
        minutes_file.write_text(str(cpu_minutes_so_far() - before))
    return float(minutes_file.read_text())


def evaluate(row: str) -> list[str]:
    """Fuse the row's branches, and return each metric on eval with its 95% interval."""
    fused = [name for name in ROWS[row] if BRANCHES[name].task == "sasv"] or ROWS[row]
    sasvkit("fuse", "--method", "cascade" if row == "cascade" else "llr", *repeated("--branch", fused))
    files = ["--scores", EXPERIMENT / "fusion/eval/scores", "--key", "data/eval/trials"]
    for name in fused:
        if BRANCHES[name].task == "cm":
            files += ["--cm", EXPERIMENT / name / "eval/scores"]
    results = json.loads(sasvkit("evaluate", *files, "--bootstrap", 1000, "--json"))
    cells = []
    for metric, style in METRIC_FORMATS.items():
        if metric in results["intervals"]:
            low, high = results["intervals"][metric]
            cells.append(f"{results[metric]:{style}} ({low:{style}} to {high:{style}})")
        else:
            cells.append("-")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    rows = parser.parse_args().rows
    names = list(dict.fromkeys(name for row in rows for name in ROWS[row]))
    if any(BRANCHES[name].recipe == "cpu.yaml" for name in names):
        train("fill-cache")  # so that no row pays for the cache that they share
    minutes = {name: train(name) for name in names}
    sasvkit("score", "data/dev", "data/eval", *repeated("--branch", names))  # one pass of the backbone serves all heads
    described = json.loads(sasvkit("info", "--json"))["branches"]
    parameters = {name: sum(described[name]["parameters"].values()) for name in names}

    print("| System | min a-DCF | SV-EER | CM-EER | Trained parameters | CPU minutes |")
    print("|---|---|---|---|---|---|")
    for row in rows:
        row_parameters = sum(parameters[name] for name in ROWS[row])
        row_minutes = sum(minutes[name] for name in ROWS[row])
        cells = [row, *evaluate(row), f"{row_parameters / 1e6:.2f}M", f"{row_minutes:.0f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
