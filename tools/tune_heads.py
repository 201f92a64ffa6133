"""Compare settings for recipes/cpu.yaml in head-only runs, on dev and on training attacks left out in turn.

Run it in a recipe folder that has data/train, data/dev and data/train_acoustic. It never reads data/eval.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.config_file import load_config
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.base.parallel import WHOLE
from sasvkit.branches.trained_loading import load_embedders
from sasvkit.experiment.folder import Experiment
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.rules import DevScores
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import read_key
from sasvkit.kaldi.writing import utterance_lists, write_lists
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.metrics.curve import Curve, equal_error_point
from sasvkit.models.inference import Embedded
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import Pairing
from sasvkit.stages.train_branch import train_branch
from sasvkit.training.layer_cache import LayerCache, cached_outputs

HEAD_ONLY = ["audio.window=48000", "training.epochs=0"]
AUGMENTED = "training.augment={acoustic: 0.5}"
ASV_SETTINGS = {
    "plain": ["training.warmup.epochs=20"],
    "augmented": ["training.warmup.epochs=20", AUGMENTED],
    "augmented-40-epochs": ["training.warmup.epochs=40", AUGMENTED],
}
CM_COMMON = ["training.warmup.epochs=4", "model.layer_fusion=weighted-sum"]
CM_SETTINGS = {
    "plain": CM_COMMON,
    "augmented": [*CM_COMMON, AUGMENTED],
    "attention": ["training.warmup.epochs=2", AUGMENTED],
}
COHORT_TOP = 100


def selection(folder: Path, parts: list[tuple[DataDir, np.ndarray]]) -> DataDir:
    def joined(column) -> pa.Array:
        return pa.concat_arrays([column(data).filter(keep) for data, keep in parts])

    columns = {name: joined(lambda data, name=name: data.column(name)) for name in ("utt2spk", "utt2label")}
    columns["wav.scp"] = joined(lambda data: data.locations)
    write_lists(folder, utterance_lists(folder, joined(lambda data: data.ids), columns))
    return DataDir.read(folder)


class Study:
    def __init__(self, precision: str, layers: int) -> None:
        self.experiment, self.precision = Experiment(Path(f"exp-tuning-{layers}-{precision}")), precision
        self.common = [*HEAD_ONLY, f"model.layers={layers}", f"runtime.precision={precision}"]
        self.train, self.dev = DataDir.read(Path("data/train")), DataDir.read(Path("data/dev"))
        trials = read_key(Path("data/dev/trials"))
        pairing = Pairing.of(trials, self.dev.enrolments)
        self.labels, self.pairing = trials.labels, pairing.pointing_at(find(pairing.utterances, self.dev.ids))

    def fit(self, task: str, name: str, settings: list[str], train: DataDir, dev: DataDir) -> dict:
        """The last epoch's figures, not the best's, which was chosen on the very data that judges it."""
        config = load_config(task, None, [*self.common, *settings])
        train_branch(self.experiment, name, config, train, dev)
        return self.experiment.branch(name).record["history"][-1]

    def outputs(self, name: str, data: DataDir) -> Embedded:
        [embedder] = load_embedders([self.experiment.branch(name)], Runtime.choose(precision=self.precision))
        cache, rows = LayerCache(self.experiment.root / "cache", embedder), np.arange(len(data))
        return cached_outputs(embedder.branches[name], cache, cache.fill(data, rows, WHOLE)[0])(rows)

    def speaker_scores(self, name: str) -> dict[str, np.ndarray]:
        """The dev trials' cosines, and their AS-normalised scores."""
        genuine, vectors = ~self.train.spoofed, self.outputs(name, self.dev).embeddings
        speakers = self.train.column("utt2spk").filter(genuine)
        cohort = Cohort.of(self.outputs(name, self.train).embeddings[genuine], speakers, COHORT_TOP)
        return {"cosine": self.pairing.cosines(vectors), "as-norm": cohort.scores(self.pairing, vectors)}

    def fused(self, asv: dict[str, np.ndarray], name: str, unseen: DataDir) -> str:
        """Rules fitted on dev, then measured with the unseen attack's CM scores in place of the dev spoofs'."""
        cm = self.outputs(name, self.dev).scores[self.pairing.tests].astype(float)
        attacked, spoofs = cm.copy(), self.labels == SPOOF
        attacked[spoofs] = np.resize(self.outputs(name, unseen).scores[unseen.spoofed], spoofs.sum())
        results = []
        for method, kind in [("product", "cosine"), ("llr", "cosine"), ("llr", "as-norm")]:
            fusion = Fusion.fit(method, DevScores(asv[kind], cm, self.labels), DEFAULT_COSTS)
            cost = Curve.of(fusion.apply(asv[kind], attacked), self.labels).adcf(DEFAULT_COSTS).min()
            results.append(f"{method} of {kind} {cost:.3f}")
        return ", ".join(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--skip", nargs="*", default=[], help="settings to leave out, such as asv-plain or cm-plain")
    options = parser.parse_args()
    study = Study(options.precision, options.layers)
    train, dev, speaker_scores = study.train, study.dev, {}  # the last ASV setting is the one that is fused
    for name, settings in ASV_SETTINGS.items():
        if f"asv-{name}" in options.skip:
            continue
        last = study.fit("asv", f"asv-{name}", settings, train, dev)["dev_eer"]
        speaker_scores = study.speaker_scores(f"asv-{name}")
        best = [
            equal_error_point(*(scores[study.labels == c] for c in (TARGET, NONTARGET)))[0]
            for scores in speaker_scores.values()
        ]
        print(f"ASV {name}: dev EER {last:.1%}; best epoch {best[0]:.1%}, with AS-norm {best[1]:.1%}", flush=True)
    attacks = np.array(train.column("utt2attack").to_pylist())
    for name, settings in CM_SETTINGS.items():
        if f"cm-{name}" in options.skip:
            continue
        for attack in np.unique(attacks[train.spoofed]):
            rest = selection(Path(f"data-tuning/without-{attack}"), [(train, attacks != attack)])
            unseen = selection(Path(f"data-tuning/only-{attack}"), [(train, attacks == attack), (dev, ~dev.spoofed)])
            ignored = shutil.ignore_patterns("copies", "augment.json")
            shutil.copytree("data/train_acoustic", f"{rest.path}_acoustic", ignore=ignored, dirs_exist_ok=True)
            last = study.fit("cm", f"cm-{name}-{attack}", settings, rest, unseen)
            fused = study.fused(speaker_scores, f"cm-{name}-{attack}", unseen)
            print(
                f"CM {name} without {attack}: EER {last['dev_eer']:.1%}, loss {last['dev_loss']:.3f}; {fused}",
                flush=True,
            )


if __name__ == "__main__":
    main()
