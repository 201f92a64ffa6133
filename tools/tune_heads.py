"""Compare settings for recipes/cpu.yaml in head-only runs, on dev and on training attacks left out in turn.

Run it in a recipe folder that has data/train, data/dev and data/train_acoustic. It never reads data/eval.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.config_file import load_config
from sasvkit.experiment import Experiment
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.writing import utterance_lists, write_lists
from sasvkit.models.runtime import Runtime
from sasvkit.parallel import WHOLE
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.branches import load_embedders
from sasvkit.training.dev_set import DevSet, eer_and_loss
from sasvkit.training.job import train_branch
from sasvkit.training.layer_cache import LayerCache, cached_outputs

HEAD_ONLY = ["model.layers=8", "audio.window=48000", "training.epochs=0"]
AUGMENTED = "training.augment={acoustic: 0.5}"
ASV_SETTINGS = {
    "plain": ["training.warmup.epochs=20"],
    "augmented": ["training.warmup.epochs=20", AUGMENTED],
    "augmented-40-epochs": ["training.warmup.epochs=40", AUGMENTED],
    "plain-12-layers": ["training.warmup.epochs=20", "model.layers=12"],
}
CM_COMMON = ["training.warmup.epochs=4", "model.layer_fusion=weighted-sum"]
CM_SETTINGS = {"plain": CM_COMMON, "augmented": [*CM_COMMON, AUGMENTED]}
COHORT_TOP = 100


def selection(folder: Path, parts: list[tuple[DataDir, np.ndarray]]) -> DataDir:
    def joined(column) -> pa.Array:
        return pa.concat_arrays([column(data).filter(keep) for data, keep in parts])

    columns = {name: joined(lambda data, name=name: data.column(name)) for name in ("utt2spk", "utt2label")}
    columns["wav.scp"] = joined(lambda data: data.locations)
    write_lists(folder, utterance_lists(folder, joined(lambda data: data.ids), columns))
    return DataDir.read(folder)


def as_norm_eer(experiment: Experiment, name: str, train: DataDir, dev: DataDir, runtime: Runtime) -> float:
    stored = experiment.branch(name)
    [embedder] = load_embedders([stored], runtime)
    cache = LayerCache(experiment.root / "cache", embedder)

    def embeddings(data: DataDir, rows: np.ndarray) -> np.ndarray:
        return cached_outputs(embedder.branches[name], cache, cache.fill(data, rows, WHOLE)[0])(rows).embeddings

    genuine = np.flatnonzero(~train.spoofed)
    cohort = Cohort.of(embeddings(train, genuine), train.column("utt2spk").take(genuine), COHORT_TOP)
    chosen = DevSet.choose(dev, stored.config, lambda rows: np.ones(len(rows), bool))
    scores = cohort.scores(chosen.pairing, embeddings(dev, chosen.rows))
    return eer_and_loss(scores[chosen.wanted], scores[~chosen.wanted])[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    precision = parser.parse_args().precision
    experiment = Experiment(Path("exp-tuning"))
    train, dev = DataDir.read(Path("data/train")), DataDir.read(Path("data/dev"))

    def last_epoch(task: str, name: str, settings: list[str], train: DataDir, dev: DataDir) -> dict:
        """The last epoch and not the best, which would be chosen on the very data that judges it."""
        config = load_config(task, None, [*HEAD_ONLY, f"runtime.precision={precision}", *settings])
        train_branch(experiment, name, config, train, dev)
        return experiment.branch(name).record["history"][-1]

    attacks = np.array(train.column("utt2attack").to_pylist())
    for attack in np.unique(attacks[train.spoofed]):
        rest = selection(Path(f"data-tuning/without-{attack}"), [(train, attacks != attack)])
        unseen = selection(Path(f"data-tuning/only-{attack}"), [(train, attacks == attack), (dev, ~dev.spoofed)])
        ignored = shutil.ignore_patterns("copies", "augment.json")
        shutil.copytree("data/train_acoustic", f"{rest.path}_acoustic", ignore=ignored, dirs_exist_ok=True)
        for name, settings in CM_SETTINGS.items():
            result = last_epoch("cm", f"cm-{name}-{attack}", settings, rest, unseen)
            print(
                f"CM {name}, {attack} left out: EER {result['dev_eer']:.1%}, loss {result['dev_loss']:.3f}", flush=True
            )
    for name, settings in ASV_SETTINGS.items():
        eer = last_epoch("asv", f"asv-{name}", settings, train, dev)["dev_eer"]
        normalised = as_norm_eer(experiment, f"asv-{name}", train, dev, Runtime.choose(precision=precision))
        print(f"ASV {name}: dev EER {eer:.1%}; best epoch with AS-norm {normalised:.1%}", flush=True)


if __name__ == "__main__":
    main()
