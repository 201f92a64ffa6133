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

ROOT = Path("exp-ablations")
HEADS_ONLY = ["training.epochs=0"]
# The baselines are cut down until a whole system trains within 20 minutes on two cores.
SMALL = ["training.batch_size=16", "training.lr=1e-3"]
SCRATCH = [*SMALL, "training.augment.acoustic=0.5"]
WAV2VEC2 = [*SMALL, "model.backbone=facebook/wav2vec2-base-960h", "model.layers=4", "audio.window=48000"]
# BranchNetwork → its task, config file and settings.
BRANCHES = {
    "fill-cache": ("cm", "cpu.yaml", [*HEADS_ONLY, "model.layer_fusion=last", "training.warmup.epochs=1"]),
    "asv": ("asv", "cpu.yaml", []),
    "cm": ("cm", "cpu.yaml", []),
    "cm-summed": ("cm", "cpu.yaml", [*HEADS_ONLY, "model.layer_fusion=weighted-sum"]),
    "ecapa": ("asv", "ecapa-aasist.yaml", [*SCRATCH, "model.channels=256", "training.epochs=25"]),
    "aasist": ("cm", "ecapa-aasist.yaml", [*SCRATCH, "audio.window=8000", "training.epochs=3"]),
    "mlp": ("sasv", "embedding-fusion.yaml", ["model.inputs=[ecapa, aasist]"]),
    "ska-tdnn": ("sasv", "ska-tdnn.yaml", [*SCRATCH, "model.channels=128", "audio.window=32240", "training.epochs=20"]),
    "cascade-asv": ("asv", "cascade.yaml", [*WAV2VEC2, *HEADS_ONLY, "model.channels=256", "training.warmup.epochs=10"]),
    "cascade-cm": (
        "cm",
        "cascade.yaml",
        [*WAV2VEC2, "training.warmup.epochs=2", "training.epochs=1", "training.epoch_size=480", "training.ramp=0.1"],
    ),
}
VARIANTS = {
    "unprompted": HEADS_ONLY,
    "no-refiner": [*HEADS_ONLY, "model.refiner=false"],
    "last-layer": [*HEADS_ONLY, "model.layer_fusion=last"],
    "no-wavelet": ["model.prompts={regular: 23, wavelet: 0}"],
    "shared-4": ["model.shared_layers=4"],
}
BRANCHES |= {f"{task}-{name}": (task, "cpu.yaml", own) for name, own in VARIANTS.items() for task in ("asv", "cm")}
# Row → its branches. Those of task sasv decide alone.
ROWS = {
    "use": ["asv", "cm"],
    **{name: [f"asv-{name}", f"cm-{name}"] for name in VARIANTS},
    "no-attention": ["asv-unprompted", "cm-summed"],
    "ecapa-aasist": ["ecapa", "aasist"],
    "embedding-fusion": ["ecapa", "aasist", "mlp"],
    "ska-tdnn": ["ska-tdnn"],
    "cascade": ["cascade-asv", "cascade-cm"],
}


def sasvkit(*arguments: object) -> str:
    command = [sys.executable, "-m", "sasvkit", *map(str, arguments), "--exp", str(ROOT)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def named(branches: list[str]) -> list[str]:
    return [word for branch in branches for word in ("--branch", branch)]


def train(branch: str) -> float:
    """The CPU minutes that the branch took."""
    task, config, settings = BRANCHES[branch]
    record = ROOT / branch / "cpu-minutes"
    if not record.exists():
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        assignments = [word for setting in settings for word in ("--set", setting)]
        sasvkit("train-branch", "--branch", branch, "--task", task, "--config", config, *assignments)
        record.write_text(str((sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / 60))
    return float(record.read_text())


def figures(row: str) -> list[str]:
    branches = [branch for branch in ROWS[row] if BRANCHES[branch][0] == "sasv"] or ROWS[row]
    sasvkit("fuse", "--method", "cascade" if row == "cascade" else "llr", *named(branches))
    options = ["--scores", ROOT / "fusion/eval/scores", "--key", "data/eval/trials", "--bootstrap", 1000, "--json"]
    parts = ["--cm", ROOT / branches[1] / "eval/scores"] if len(branches) > 1 else []
    found, cells = json.loads(sasvkit("evaluate", *options, *parts)), []
    for key, style in {"min_adcf": ".3f", "sv_eer": ".1%", "cm_eer": ".1%"}.items():
        low, high = found["intervals"].get(key, (None, None))
        cells.append("-" if low is None else f"{found[key]:{style}} ({low:{style}} to {high:{style}})")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    rows = {name: ROWS[name] for name in parser.parse_args().rows}
    if any(BRANCHES[branches[0]][1] == "cpu.yaml" for branches in rows.values()):
        train("fill-cache")  # so that no row pays for the cache that they share
    minutes = {branch: train(branch) for branches in rows.values() for branch in branches}
    sasvkit("score", "data/dev", "data/eval", *named(list(minutes)))  # one pass of the backbone serves all heads
    known = json.loads(sasvkit("info", "--json"))["branches"]
    print("| System | min a-DCF | SV-EER | CM-EER | Trained parameters | CPU minutes |\n|---|---|---|---|---|---|")
    for name, branches in rows.items():
        size = sum(sum(known[branch]["parameters"].values()) for branch in branches)
        cells = [name, *figures(name), f"{size / 1e6:.2f}M", f"{sum(map(minutes.get, branches)):.0f}"]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
