"""Tells which of several experiments' systems are runs of one recipe, with only the seed changed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sasvkit.base.storage import digest
from sasvkit.branches.interface import Branch
from sasvkit.branches.trained import TrainedFiles
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.scored_set import ScoredSet
from sasvkit.fusion.fitted import Fusion
from sasvkit.scoring.as_norm import Cohort


@dataclass(frozen=True)
class Making:
    """`recipe` is a digest of all that decides a system's scores of a set, apart from its branches' `seeds`."""

    recipe: str
    seeds: tuple[int, ...]

    @classmethod
    def of(cls, experiment: Experiment, branches: Sequence[Branch], fusion: Fusion | None, set_name: str) -> Making:
        parts: list[Any] = [fusion and (fusion.method, fusion.cost_model, fusion.dev.trials)]
        parts += [_scoring(ScoredSet(experiment, branch, set_name)) for branch in branches]
        seeds = []
        for branch in experiment.with_inputs(branches):
            if isinstance(branch, TrainedFiles):
                settings = branch.config.identity()
                seeds.append(settings["training"].pop("seed"))
                # The branches that it reads are among these, and their digests change with their seeds.
                parts.append([settings, branch.identity.model_dump(mode="json", exclude={"config", "inputs"})])
            else:
                parts.append(branch.digest)
        return cls(digest(parts), tuple(seeds))


def _scoring(scored: ScoredSet) -> list[int | None]:
    """The channel, and the size of the AS-norm."""
    cohort = scored.stamp.cohort
    return [scored.stamp.channel, Cohort.read(scored.branch.folder, cohort.name).top if cohort else None]


def seed_groups(makings: Sequence[Making]) -> list[int]:
    """For each system, the position of its recipe's first run. A copy of a run is no further run."""
    groups = []
    for position, making in enumerate(makings):
        is_copy = making in makings[:position]
        groups.append(position if is_copy else [each.recipe for each in makings].index(making.recipe))
    return groups
