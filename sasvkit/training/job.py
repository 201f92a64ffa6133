"""What one run of training is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.base.config import Config
from sasvkit.base.records import RunIdentity
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.trained import TrainedFiles
from sasvkit.kaldi.datadir import DataDir
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.weighted_sets import WeightedSet


@dataclass
class Job:
    """`input_embeddings(data, rows)` gives the embeddings (len(rows), E) of each branch that this one reads.

    `source` is the branch to start from, which a resumed run does not need. The config's own classes may be run.
    """

    folder: BranchFolder
    config: Config
    train: TrainingSet
    dev: list[WeightedSet]
    identity: RunIdentity
    resumes: bool
    source: TrainedFiles | None
    cache_root: Path
    input_embeddings: Callable[[DataDir, np.ndarray], list[np.ndarray]]
