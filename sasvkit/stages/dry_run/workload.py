"""How much of each kind of work a whole run has to do."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sasvkit.base.config import Config
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import read_trials
from sasvkit.scoring.pairing import Pairing
from sasvkit.stages.branch_sets import BranchSets
from sasvkit.training.dev_set import DevSet

CACHED_DEV_SHARE = 0.5  # a dev clip in the warm-up is longer than a training crop, but has no backward pass


@dataclass
class BranchWork:
    """`sets` has each of the run's sets under the path by which the config knows it."""

    config: Config
    sets: Mapping[Path, DataDir]

    @cached_property
    def _train(self) -> list[tuple[DataDir, float]]:
        return [(self.sets[path], weight) for path, weight in BranchSets.of(self.config).train]

    def _own_rows(self, data: DataDir) -> int:
        return int(np.count_nonzero(~data.spoofed)) if self.config.task == "asv" else len(data)

    def _vocoded_rows(self, data: DataDir) -> int:
        return int(np.count_nonzero(~data.spoofed)) if self.config.training.vocoded else 0

    @property
    def utterances(self) -> int:
        return sum(len(data) for data, _ in self._train)

    @property
    def _draws(self) -> float:
        return sum(weight * self._own_rows(data) for data, weight in self._train)

    @cached_property
    def dev_rows(self) -> int:
        sets = [self.sets[path] for path, _ in BranchSets.of(self.config).dev]
        return sum(len(DevSet.choose(data, self.config, lambda rows: np.ones(len(rows), bool)).rows) for data in sets)

    @property
    def _training_entries(self) -> int:
        training = self.config.training
        versions = 1 + sum(map(bool, training.augment.values()))
        each_speed = sum(self._own_rows(data) * versions + self._vocoded_rows(data) for data, _ in self._train)
        return each_speed * (1 + len(training.speeds))

    def entries(self, entry_bytes: float | None = None) -> int:
        """In the layer cache: all that it could use or, given their size, those for which it has room."""
        warmup = self.config.training.warmup
        wanted = self._training_entries + self.dev_rows if warmup.epochs else 0
        return wanted if entry_bytes is None else min(wanted, int(warmup.cache_gb * 1e9 / entry_bytes))

    def warmup_steps(self, ranks: int, entry_bytes: float) -> float:
        """Validation counts as the steps that would take as long."""
        warmup = self.config.training.warmup
        cached_share = (self.entries(entry_bytes) - self.dev_rows) / self._training_entries
        examples = self._draws * max(cached_share, 0) + CACHED_DEV_SHARE * self.dev_rows
        return warmup.epochs * math.ceil(examples / (warmup.batch_size * ranks))

    def training_steps(self, ranks: int) -> int:
        training = self.config.training
        a_step = training.batch_size * training.accumulation * ranks
        return training.epochs * math.ceil((training.epoch_size or self._draws) / a_step)

    @property
    def validated(self) -> int:
        return self.config.training.epochs * self.dev_rows


def cache_entries(branches: list[BranchWork], entry_bytes: float) -> int:
    """Branches share the entries that they both have, but each picks its own where there is no room for all."""
    return min(sum(branch.entries(entry_bytes) for branch in branches), max(branch.entries() for branch in branches))


def trial_utterances(data: DataDir) -> int:
    return len(Pairing.of(read_trials(data.path / "trials", option=None), data.enrolments).utterances)
