"""Compare linear CMs on corpora and attacks that are left out of training in turn. Prints a Markdown table.

Run it in the folder that holds data/, on an experiment whose CM has the head `statistics`. It trains on the statistics
of the warm-up cache, so a fit takes seconds. It reads only that CM's training and dev sets.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sasvkit.base.config import Config
from sasvkit.base.parallel import WHOLE
from sasvkit.branches.networks import load_network
from sasvkit.experiment.folder import Experiment
from sasvkit.fusion.gate import gate_rejecting
from sasvkit.kaldi.datadir import DataDir
from sasvkit.metrics.curve import equal_error_point
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import logit_difference
from sasvkit.models.runtime import Runtime
from sasvkit.models.statistics import Statistics
from sasvkit.stages.branch_sets import BranchSets
from sasvkit.training.layer_cache import LayerCache, read_entry
from sasvkit.training.optimiser import schedule
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.weighted_sets import read_sets
from tools.bench.measure import print_heading, print_row


@dataclass
class Examples:
    """Each example's statistics (M, layers, 2D), and what is known of it (M,)."""

    statistics: Tensor
    spoofed: np.ndarray
    corpora: np.ndarray
    attacks: np.ndarray
    is_copy: np.ndarray
    draws: np.ndarray  # how often an epoch draws it


class Study:
    def __init__(self, experiment: Experiment, name: str) -> None:
        branch = experiment.branch(name)
        self.network, info = load_network(branch), branch.summary.backbone
        self.config: Config = self.network.config
        runtime = Runtime.choose()
        backbone = load_backbone(info.source, info.revision, info.depth, runtime)
        folder = Path(self.config.runtime.cache_dir or experiment.root / "cache")
        self.cache = LayerCache(folder, backbone, self.network.windowing, runtime)
        sets = BranchSets.remembered(experiment, name)
        train, [dev, *_] = read_sets(sets.train, sets.dev, allow_pipes=False, channel=None)
        self.examples = self._examples(TrainingSet(train, self.config))
        self.dev_genuine = self.statistics(dev.data)[~dev.data.spoofed]

    def statistics(self, data: DataDir) -> Tensor:
        """(M, layers, 2D)."""
        paths, _ = self.cache.fill(data, np.arange(len(data)), WHOLE)
        return torch.stack([self.network.head.pool([torch.tensor(read_entry(path))]) for path in paths.values()])

    def _examples(self, train: TrainingSet) -> Examples:
        statistics, facts = [], []
        for part in train.parts:
            chances = [(copies.data, copies.probability) for copies in part.copies]
            original = part.source.data, 1 - sum(chance for _, chance in chances)
            for data, chance in [original, *chances]:
                statistics.append(self.statistics(data))
                has_attacks = (data.path / "utt2attack").is_file()
                attacks = data.column("utt2attack").to_pylist() if has_attacks else ["-"] * len(data)
                is_copy, draws = data is not part.source.data, chance * part.source.weight
                facts += [
                    (spoofed, part.source.name, attack, is_copy, draws)
                    for spoofed, attack in zip(data.spoofed, attacks)
                ]
        return Examples(torch.cat(statistics), *map(np.array, zip(*facts)))

    def group(self, names: list[str]) -> np.ndarray:
        """The examples (M,) of the named sets and attacks."""
        return np.isin(self.examples.corpora, names) | np.isin(self.examples.attacks, names)

    def fit(self, layers: slice, kept: np.ndarray) -> torch.nn.Module:
        """The recipe's warm-up on the `kept` examples. The model maps statistics (B, layers, 2D) to logits (B, 2)."""
        torch.manual_seed(0)
        training, warmup = self.config.training, self.config.training.warmup
        statistics = self.examples.statistics[:, layers]
        head = Statistics(self.config.model, statistics[0].numel() // 2)
        model = torch.nn.Sequential(torch.nn.Flatten(), head.embed, torch.nn.Linear(head.size, 2))
        classes = torch.from_numpy(self.examples.spoofed).long()
        draws = torch.from_numpy(self.examples.draws * kept).float()
        class_weights = 1 / torch.bincount(classes, draws)
        adamw = torch.optim.AdamW(model.parameters(), weight_decay=training.weight_decay, fused=True)
        steps = int(warmup.epochs * draws.sum() / warmup.batch_size) + 1
        batches = torch.multinomial(draws, steps * warmup.batch_size, replacement=True).view(steps, -1)
        for step, rows in enumerate(batches):
            adamw.param_groups[0]["lr"] = warmup.lr * schedule(step / steps, warmup.ramp, training.final_lr)
            adamw.zero_grad()
            F.cross_entropy(model(statistics[rows]), classes[rows], weight=class_weights).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), training.clip_norm)
            adamw.step()
        return model.eval().requires_grad_(False)

    def left_out(self, layers: slice, group: np.ndarray, shares: list[float]) -> list[str]:
        """The group's EER and, for a gate at each share, how much of its genuine speech and of its spoofs passes.

        Dev's genuine speech stands in for that of a group which has none.
        """
        model, examples = self.fit(layers, ~group), self.examples
        tested = group & ~examples.is_copy
        genuine = examples.statistics[tested & ~examples.spoofed]
        sets = (
            self.dev_genuine,
            genuine if len(genuine) else self.dev_genuine,
            examples.statistics[tested & examples.spoofed],
        )
        dev, *classes = (logit_difference(model(own[:, layers])).numpy() for own in sets)
        eer, _ = equal_error_point(*classes)
        gates = [gate_rejecting(dev, share) for share in shares]
        return [f"{eer:.1%}", *(" and ".join(f"{np.mean(own > gate):.0%}" for own in classes) for gate in gates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exp", type=Path, default=Path("exp"))
    parser.add_argument("--branch", default="cm")
    parser.add_argument("--layers", nargs="+", default=["1-4", "1-8", "4-8"], help="ranges, counted from 1")
    parser.add_argument("--without", nargs="+", required=True, help="sets or attacks; A+B leaves out both at once")
    parser.add_argument("--gates", nargs="*", type=float, default=[0.03, 0.005], help="shares of genuine dev speech")
    options = parser.parse_args()
    study = Study(Experiment(options.exp), options.branch)
    passing = [f"Genuine and spoofs past a gate of {share:.1%}" for share in options.gates]
    print_heading("Left out in turn", "Layers", "Without", "EER", *passing)
    for text in options.layers:
        first, last = map(int, text.split("-"))
        for names in options.without:
            group = study.group(names.split("+"))
            print_row(text, names, *study.left_out(slice(first - 1, last), group, options.gates))


if __name__ == "__main__":
    main()
