"""Compare linear CMs on corpora and attacks that are left out of training in turn. Prints a Markdown table.

Run it in the folder that holds data/, on an experiment whose CM has the head `statistics`. It trains on the statistics
of the warm-up cache, so a fit takes seconds. It reads only that CM's training and dev sets, and those of --genuine.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sasvkit.base.config import VOCODED, Config
from sasvkit.base.config_file import Settings
from sasvkit.base.parallel import WHOLE
from sasvkit.branches.networks import load_network
from sasvkit.experiment.folder import Experiment
from sasvkit.fusion.gate import gate_rejecting
from sasvkit.kaldi.datadir import DataDir
from sasvkit.metrics.curve import equal_error_point
from sasvkit.models.loading import load_backbone
from sasvkit.models.losses import build_objective
from sasvkit.models.network import BranchNetwork, logit_difference
from sasvkit.models.runtime import Runtime
from sasvkit.stages.branch_sets import BranchSets
from sasvkit.training.layer_cache import LayerCache, read_entry
from sasvkit.training.optimiser import schedule
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.weighted_sets import read_sets
from tools.bench.measure import print_heading, print_row

ORIGINAL = ""


@dataclass
class Examples:
    """Each example's statistics (M, 2, layers, D), and what is known of it (M,)."""

    statistics: Tensor
    spoofed: np.ndarray
    corpora: np.ndarray
    attacks: np.ndarray
    kinds: np.ndarray  # of copy, or ORIGINAL
    weights: np.ndarray

    def draws(self, config: Config) -> np.ndarray:
        """How often an epoch draws each."""
        training = config.training
        chances = training.augment | {ORIGINAL: 1 - sum(training.augment.values()), VOCODED: training.vocoded}
        not_vocoded = np.where(self.spoofed, 1, 1 - training.vocoded)
        return self.weights * not_vocoded * np.array([chances.get(kind, 0) for kind in self.kinds])


def last_layers(statistics: Tensor, config: Config) -> Tensor:
    """(M, 2, layers, D) → what the config's head pools (M, 2 × its layers × D)."""
    return statistics[:, :, : config.model.layers][:, :, -config.model.concatenated_layers :].flatten(1)


class Study:
    def __init__(self, experiment: Experiment, name: str) -> None:
        branch = experiment.branch(name)
        self.network, self.info = load_network(branch), branch.summary.backbone
        config = self.network.config
        runtime = Runtime.choose(precision=config.runtime.precision)
        backbone = load_backbone(self.info.source, self.info.revision, self.info.depth, runtime)
        folder = Path(config.runtime.cache_dir or experiment.root / "cache")
        self.cache = LayerCache(folder, backbone, self.network.windowing, runtime)
        sets = BranchSets.remembered(experiment, name)
        train, [dev, *_] = read_sets(sets.train, sets.dev, allow_pipes=False, channel=None)
        self.examples = self._examples(TrainingSet(train, config))
        self.dev_genuine = self.statistics(dev.data)[~dev.data.spoofed]

    def statistics(self, data: DataDir, rows: np.ndarray | None = None) -> Tensor:
        """The mean and the deviation (M, 2, layers, D)."""
        paths, _ = self.cache.fill(data, np.arange(len(data)) if rows is None else rows, WHOLE)
        pooled = torch.stack([self.network.head.pool([torch.tensor(read_entry(path))]) for path in paths.values()])
        return pooled.unflatten(2, (2, -1)).transpose(1, 2)

    def _examples(self, train: TrainingSet) -> Examples:
        """Those that the warm-up has cached. Each stands for its share of those that had no room."""
        statistics, facts = [], []
        for folder in train.folders:
            data, source = folder.data, folder.source
            rows = [row for row, path in self.cache.paths(data, folder.rows).items() if path.is_file()]
            if not rows:
                sys.exit(f"{self.cache.folder} has nothing of {data.path}; train the branch again with --overwrite.")
            statistics.append(self.statistics(data, np.array(rows)))
            attacks = data.column("utt2attack").to_pylist() if data.has("utt2attack") else ["-"] * len(data)
            kind = data.path.name.removeprefix(source.data.path.name).removeprefix("_")
            weight = source.weight * len(folder.rows) / len(rows)
            facts += [(data.spoofed[row], source.name, attacks[row], kind, weight) for row in rows]
        return Examples(torch.cat(statistics), *map(np.array, zip(*facts)))

    def changed(self, assignments: list[str]) -> Config:
        own = self.network.config.model_dump(mode="json", exclude={"task"})
        return Settings(({"cm": own},)).with_assignments(assignments).config("cm")

    def group(self, names: list[str]) -> np.ndarray:
        """The examples (M,) of the named sets and attacks."""
        return np.isin(self.examples.corpora, names) | np.isin(self.examples.attacks, names)

    def fit(self, config: Config, kept: np.ndarray) -> BranchNetwork:
        """The config's warm-up on the `kept` examples."""
        training, warmup = config.training, config.training.warmup
        torch.manual_seed(training.seed)
        statistics = last_layers(self.examples.statistics, config)
        info = self.info.model_copy(update={"fingerprints": self.info.fingerprints[: (config.model.layers or 99) + 1]})
        network = BranchNetwork(config, info)
        classes = torch.from_numpy(self.examples.spoofed).long()
        draws = torch.from_numpy(self.examples.draws(config) * kept).float()
        objective = build_objective(config, network.head.size, 0, (1 / torch.bincount(classes, draws)).tolist())
        adamw = torch.optim.AdamW(network.parameters(), weight_decay=training.warmup_decay, fused=True)
        steps = int(warmup.epochs * draws.sum() / warmup.batch_size) + 1
        batches = torch.multinomial(draws, steps * warmup.batch_size, replacement=True).view(steps, -1)
        for step, rows in enumerate(batches):
            adamw.param_groups[0]["lr"] = warmup.lr * schedule(step / steps, warmup.ramp, training.final_lr)
            adamw.zero_grad()
            objective(*network.embed(statistics[rows]), classes[rows], classes[rows]).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), training.clip_norm)
            adamw.step()
        return network.eval().requires_grad_(False)

    def left_out(self, config: Config, group: np.ndarray, others: list[Tensor], share: float) -> list[str]:
        """The group's EER, and what passes the gate: of its genuine speech, of its spoofs and of each of `others`.

        Dev's genuine speech stands in for that of a group which has none.
        """
        network, examples = self.fit(config, ~group), self.examples
        tested = group & (examples.kinds == ORIGINAL)
        genuine = examples.statistics[tested & ~examples.spoofed]
        spoofs = examples.statistics[tested & examples.spoofed]
        sets = [self.dev_genuine, genuine if len(genuine) else self.dev_genuine, spoofs, *others]
        dev, *scores = (logit_difference(network.embed(last_layers(own, config))[1]).numpy() for own in sets)
        eer, _ = equal_error_point(*scores[:2])
        gate = gate_rejecting(dev, share)
        return [f"{eer:.1%}", *(f"{np.mean(own > gate):.0%}" for own in scores)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exp", type=Path, default=Path("exp"))
    parser.add_argument("--branch", default="cm")
    parser.add_argument("--changes", nargs="*", default=[], help="further rows, each 'KEY=VALUE KEY=VALUE...'")
    parser.add_argument("--without", nargs="+", required=True, help="sets or attacks; A+B leaves out both at once")
    parser.add_argument("--genuine", nargs="*", type=Path, default=[], help="data directories from other microphones")
    parser.add_argument("--gate", type=float, default=0.015, help="the share of genuine dev speech that it rejects")
    options = parser.parse_args()
    study = Study(Experiment(options.exp), options.branch)
    others = [study.statistics(DataDir.read(path)) for path in options.genuine]
    passing = [f"Passing: {name}" for name in ("genuine", "spoofs", *(path.name for path in options.genuine))]
    print_heading("Left out in turn", "Change", "Without", "EER", *passing)
    for change in ["", *options.changes]:
        config = study.changed(change.split())
        for names in options.without:
            print_row(
                change or "none", names, *study.left_out(config, study.group(names.split("+")), others, options.gate)
            )


if __name__ == "__main__":
    main()
