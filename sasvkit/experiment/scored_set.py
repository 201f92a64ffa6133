"""One branch's stored scores of one trial list."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sasvkit.base.records import ScoreStamp
from sasvkit.branches.interface import Branch
from sasvkit.experiment.folder import Experiment
from sasvkit.kaldi.scores import Scores, read_scores
from sasvkit.kaldi.trials import Trials, read_trials

SCORES, STAMP = "scores", "scores.json"
CM_TRIALS = "cm_trials"  # in a data directory: the utterances on which a CM is judged, as in ASVspoof5's track 1
CM_SCORES = "cm_scores"


def scored_sets(folder: Path) -> list[str]:
    """The names of the sets that have scores in a branch's or the fusion's folder. Dev comes first."""
    names = [path.parent.name for path in folder.glob(f"*/{STAMP}")]
    return sorted(names, key=lambda name: (name != "dev", name))


def cm_trials_beside(trials: Path) -> Path | None:
    path = trials.with_name(CM_TRIALS)
    return path if trials.name == "trials" and path.is_file() else None


@dataclass
class ScoredSet:
    experiment: Experiment
    branch: Branch
    name: str

    @property
    def folder(self) -> Path:
        return self.branch.folder / self.name

    @property
    def exists(self) -> bool:
        return (self.folder / STAMP).is_file()

    @cached_property
    def stamp(self) -> ScoreStamp:
        return ScoreStamp.require(self.folder / STAMP)

    @property
    def trials_path(self) -> Path:
        return self.experiment.follow(self.stamp.trials)

    @property
    def data_folders(self) -> list[Path]:
        return [self.experiment.follow(pointer) for pointer in self.stamp.data]

    def trials(self) -> Trials | None:
        """None if the list is gone."""
        return read_trials(self.trials_path, self.stamp.columns) if self.trials_path.is_file() else None

    def scores(self) -> Scores:
        return read_scores(self.folder / SCORES, "enrol test score")

    @property
    def cm_trials_path(self) -> Path | None:
        """The list of utterances that goes with the trial list, if its set has one."""
        return cm_trials_beside(self.trials_path)

    def cm_scores(self) -> Scores | None:
        """A CM's scores of all utterances in `cm_trials_path`; None if it has not scored such a list."""
        return read_scores(self.folder / CM_SCORES, "test score") if self.stamp.cm_trials else None
