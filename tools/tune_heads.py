"""Compare settings for recipes/cpu.yaml in head-only runs, on dev and on training attacks left out in turn.

Run it in a recipe folder that has data/train, data/dev and data/train_acoustic. It never reads data/eval.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.base.parallel import WHOLE
from sasvkit.base.records import EpochResult
from sasvkit.branches.networks import load_network
from sasvkit.experiment.folder import Experiment
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.rules import DevScores
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir, augmented_folder
from sasvkit.kaldi.trials import read_key
from sasvkit.kaldi.writing import utterance_lists, write_lists
from sasvkit.metrics.costs import DEFAULT_COSTS
from sasvkit.metrics.curve import Curve, equal_error_point
from sasvkit.models.loading import load_backbone
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import Pairing
from sasvkit.scoring.pooling import Embedded
from sasvkit.stages.train_branch import TrainOptions, train_branch
from sasvkit.training.layer_cache import LayerCache
from sasvkit.training.warmup import cached_outputs
from sasvkit.training.weighted_sets import WeightedPath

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
FUSIONS = [("product", "cosine"), ("llr", "cosine"), ("llr", "as-norm")]  # a rule, and the ASV scores that it gets


def write_selection(folder: Path, parts: list[tuple[DataDir, np.ndarray]]) -> DataDir:
    """A data directory of the utterances that each part's mask keeps."""
    ids = pa.concat_arrays([data.ids.filter(mask) for data, mask in parts])
    columns = {"wav.scp": pa.concat_arrays([data.locations.filter(mask) for data, mask in parts])}
    for name in ("utt2spk", "utt2label"):
        columns[name] = pa.concat_arrays([data.column(name).filter(mask) for data, mask in parts])
    write_lists(folder, utterance_lists(folder, ids, columns))
    return DataDir.read(folder)


class Study:
    def __init__(self, precision: str, layers: int) -> None:
        self.experiment = Experiment(Path(f"exp-tuning-{layers}-{precision}"))
        self.runtime = Runtime.choose(precision=precision)
        self.common_settings = [*HEAD_ONLY, f"model.layers={layers}", f"runtime.precision={precision}"]
        self.train = DataDir.read(Path("data/train"))
        self.dev = DataDir.read(Path("data/dev"))
        self.attacks = np.array(self.train.column("utt2attack").to_pylist())
        trials = read_key(self.dev.path / "trials")
        pairing = Pairing.of(trials, self.dev.enrolments)
        self.pairing = pairing.pointing_at(find(pairing.utterances, self.dev.ids))
        self.labels = trials.labels

    def fit(self, task: str, name: str, settings: list[str], train: DataDir, dev: DataDir) -> EpochResult:
        """The last epoch's result. The best one's would flatter, since the same data chooses and judges it."""
        options = TrainOptions(
            task,
            assignments=[*self.common_settings, *settings],
            train=[WeightedPath(train.path)],
            dev=[WeightedPath(dev.path)],
        )
        train_branch(self.experiment, name, options)
        return self.experiment.branch(name).summary.history[-1]

    def outputs(self, name: str, data: DataDir) -> Embedded:
        """The branch's embedding and score for each utterance, from the warm-up cache."""
        branch = self.experiment.branch(name)
        network, info = load_network(branch).to(self.runtime.device), branch.summary.backbone
        backbone = load_backbone(info.source, info.revision, info.depth, self.runtime)
        cache = LayerCache(self.experiment.root / "cache", backbone, network.windowing, self.runtime)
        paths, _ = cache.fill(data, np.arange(len(data)), WHOLE)
        return cached_outputs(network, cache, list(paths.values()))

    def study_asv(self, name: str, settings: list[str]) -> dict[str, np.ndarray]:
        """Print the setting's dev EERs. Return the dev trials' cosines and their AS-normalised scores."""
        branch = f"asv-{name}"
        last_epoch = self.fit("asv", branch, settings, self.train, self.dev)
        bona_fide = ~self.train.spoofed
        speakers = self.train.column("utt2spk").filter(bona_fide)
        cohort = Cohort.of(self.outputs(branch, self.train).embeddings[bona_fide], speakers, COHORT_TOP)
        embeddings = self.outputs(branch, self.dev).embeddings
        scores = {"cosine": self.pairing.cosines(embeddings), "as-norm": cohort.scores(self.pairing, embeddings)}
        eers = {}
        for kind, values in scores.items():
            eers[kind], _ = equal_error_point(values[self.labels == TARGET], values[self.labels == NONTARGET])
        print(
            f"ASV {name}: dev EER {last_epoch.dev_eer:.1%}; "
            f"best epoch {eers['cosine']:.1%}, with AS-norm {eers['as-norm']:.1%}",
            flush=True,
        )
        return scores

    def leave_out(self, attack: str) -> tuple[DataDir, DataDir]:
        """The training set without the attack, and a set of that attack beside dev's bona fide speech."""
        is_attack = self.attacks == attack
        rest = write_selection(Path(f"data-tuning/without-{attack}"), [(self.train, ~is_attack)])
        unseen_parts = [(self.train, is_attack), (self.dev, ~self.dev.spoofed)]
        unseen = write_selection(Path(f"data-tuning/only-{attack}"), unseen_parts)
        # Only the lists of the augmented copies are needed. They point at the audio where it is.
        shutil.copytree(
            augmented_folder(self.train.path, "acoustic"),
            augmented_folder(rest.path, "acoustic"),
            ignore=shutil.ignore_patterns("copies", "augment.json"),
            dirs_exist_ok=True,
        )
        return rest, unseen

    def fused_costs(self, asv_scores: dict[str, np.ndarray], cm_branch: str, unseen: DataDir) -> list[str]:
        """Rules fitted on dev, then measured with the unseen attack's CM scores in place of the dev spoofs'."""
        dev_cm = self.outputs(cm_branch, self.dev).scores[self.pairing.tests].astype(float)
        unseen_spoofs = self.outputs(cm_branch, unseen).scores[unseen.spoofed]
        is_spoof = self.labels == SPOOF
        attacked_cm = dev_cm.copy()
        attacked_cm[is_spoof] = np.resize(unseen_spoofs, is_spoof.sum())
        results = []
        for method, kind in FUSIONS:
            asv = asv_scores[kind]
            fusion = Fusion.fit(method, DevScores(asv, dev_cm, self.labels), DEFAULT_COSTS)
            min_adcf = Curve.of(fusion.apply(asv, attacked_cm), self.labels).adcf(DEFAULT_COSTS).min()
            results.append(f"{method} of {kind} {min_adcf:.3f}")
        return results

    def study_cm(self, name: str, settings: list[str], asv_scores: dict[str, np.ndarray]) -> None:
        """Print the setting's results on each attack that training left out."""
        for attack in np.unique(self.attacks[self.train.spoofed]):
            branch = f"cm-{name}-{attack}"
            rest, unseen = self.leave_out(attack)
            last_epoch = self.fit("cm", branch, settings, rest, unseen)
            fused = ", ".join(self.fused_costs(asv_scores, branch, unseen)) if asv_scores else "no ASV to fuse with"
            print(
                f"CM {name} without {attack}: EER {last_epoch.dev_eer:.1%}, loss {last_epoch.dev_loss:.3f}; {fused}",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--layers", type=int, default=8)
    parser.add_argument("--skip", nargs="*", default=[], help="settings to leave out, such as asv-plain or cm-plain")
    options = parser.parse_args()
    study = Study(options.precision, options.layers)
    asv_scores: dict[str, np.ndarray] = {}  # those of the last ASV setting are fused with each CM
    for name, settings in ASV_SETTINGS.items():
        if f"asv-{name}" not in options.skip:
            asv_scores = study.study_asv(name, settings)
    for name, settings in CM_SETTINGS.items():
        if f"cm-{name}" not in options.skip:
            study.study_cm(name, settings, asv_scores)


if __name__ == "__main__":
    main()
