"""Do prompts help the ASV branch of recipes/cpu.yaml, under any of a few schedules? Prints Markdown tables.

It picks the schedule with the lowest dev EER, trains it again without prompts, and only then compares them on eval.
Run it in a recipe folder after stage 2 of that recipe. It shares exp-ablations/ and its cache with tools/ablations.py.
"""

import argparse
import json
import tempfile
from pathlib import Path

from sasvkit.base.records import TrainedRecord
from sasvkit.branches.trained import TrainedFiles
from sasvkit.experiment.folder import Experiment
from sasvkit.kaldi.datadir import DataDir
from tools.ablations import (
    BRANCHES,
    EXPERIMENT,
    HEADS_ONLY,
    Branch,
    print_table,
    repeated,
    sasvkit,
    train_once,
    with_interval,
)

GENUINE_EVAL = Path("data/eval_genuine")  # SV-EER needs no spoofs
WARMED_HEAD = "asv-unprompted"
# The head has learned its cached clips by heart, so this follows the warm-up with new copies and new voices.
UNHEARD_SPEECH = [
    f"training.init_from={EXPERIMENT / WARMED_HEAD}",
    "training.warmup.epochs=0",
    "training.augment={acoustic: 0, fresh: 0.5}",
    "training.speeds=[1.1]",
]
SCHEDULES = {
    "asv": BRANCHES["asv"].settings,
    "asv-short-warm-up": ["training.warmup.epochs=10"],
    "asv-new-speeds": UNHEARD_SPEECH,
}
NO_PROMPTS = "model.prompts={regular: 0, wavelet: 0}"
HEADERS = ["Branch", "Loss after the warm-up", "Loss after that", "Prompts' gradient norm", "Dev EER", "Dev loss"]


def train(name: str, settings: list[str]) -> TrainedRecord:
    """Train the branch unless that is done."""
    train_once(name, Branch("asv", "cpu.yaml", settings))
    branch = Experiment(EXPERIMENT).branch(name)
    assert isinstance(branch, TrainedFiles)
    return branch.record


def cells(record: TrainedRecord) -> list[str]:
    last_epochs = {epoch.phase: epoch for epoch in record.history}
    losses = [f"{last_epochs[phase].loss:.3f}" if phase in last_epochs else "-" for phase in ("warm-up", "training")]
    norm = record.history[-1].prompt_gradient_norm
    return [*losses, f"{norm:.2f}" if norm else "-", f"{record.best.dev_eer:.1%}", f"{record.best.dev_loss:.3f}"]


def print_paired(names: list[str]) -> None:
    """Each branch's SV-EER on eval, and its difference from the first's."""
    with tempfile.NamedTemporaryFile("w") as genuine:
        data = DataDir.read(Path("data/eval"))
        print(*data.ids.filter(~data.spoofed).to_pylist(), sep="\n", file=genuine, flush=True)
        sasvkit("subset-data", "--utt-list", genuine.name, "data/eval", GENUINE_EVAL, "--overwrite")
    sasvkit("score", GENUINE_EVAL, *repeated("--branch", names))
    scores = [EXPERIMENT / name / GENUINE_EVAL.name / "scores" for name in names]
    systems = [*repeated("--name", names), *repeated("--scores", map(str, scores))]
    found = json.loads(sasvkit("evaluate", *systems, "--key", GENUINE_EVAL / "trials", "--bootstrap", 1000, "--json"))
    rates = [with_interval(each["sv_eer"], each["intervals"]["sv_eer"], ".1%") for each in found["results"]]
    gaps = [with_interval(each["observed"]["sv_eer"], each["sv_eer"], "+.1%") for each in found["differences"]]
    print()
    print_table(["Branch", "SV-EER on eval", f"Minus {names[0]}"], map(list, zip(names, rates, ["", *gaps])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", nargs="+", choices=SCHEDULES, default=list(SCHEDULES))
    options = parser.parse_args()
    sasvkit("augment", "data/train", "--kind", "acoustic", "--seed", 1, "--output", "data/train_fresh")
    train("fill-asv-cache", [*HEADS_ONLY, "training.warmup.epochs=1"])  # so that no branch's minutes include the cache
    records = {WARMED_HEAD: train(WARMED_HEAD, BRANCHES[WARMED_HEAD].settings)}
    records |= {name: train(name, SCHEDULES[name]) for name in options.schedules}

    chosen = min(options.schedules, key=lambda name: (records[name].best.dev_eer, records[name].best.dev_loss))
    control = f"{chosen}-without-prompts"
    records[control] = train(control, [*SCHEDULES[chosen], NO_PROMPTS])
    print_table(HEADERS, ([name, *cells(record)] for name, record in records.items()))
    print_paired([control, chosen])


if __name__ == "__main__":
    main()
