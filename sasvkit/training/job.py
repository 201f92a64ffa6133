"""What one run of training is given."""

from dataclasses import dataclass

from sasvkit.base.config import Config
from sasvkit.base.storage import Record
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.kaldi.datadir import DataDir
from sasvkit.training.training_set import TrainingSet


@dataclass
class Job:
    experiment: Experiment
    slot: StoredBranch
    config: Config
    train: TrainingSet
    dev: DataDir
    inputs: list[StoredBranch]
    identity: Record
    resumes: bool
