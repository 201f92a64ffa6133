"""Made-up ASV and CM scores: as arrays, as plain files, and as the branches of an experiment."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.fusion.inputs import Inputs
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.trials import Trials
from tests.support import run, write

LABEL_NAMES = ("target", "nontarget", "spoof")
ASV_MEANS = np.array([0.6, 0.1, 0.5])
CM_MEANS = np.array([3.0, 3.0, -3.0])
DEV_FILES = "--dev-asv dev.asv --dev-cm dev.cm --dev-key dev.key"


@dataclass
class MadeSet:
    """Each trial tests an utterance of its own."""

    name: str
    labels: np.ndarray
    rng: np.random.Generator

    def __post_init__(self):
        self.asv = self.new_asv()
        self.cm = self.new_cm()
        self.speakers = [f"s{number % 9}" for number in range(len(self.labels))]
        self.utterances = [f"{self.name}-{number}" for number in range(len(self.labels))]

    def new_asv(self, spread=0.1):
        """The scores of another ASV system, whose errors are independent."""
        return self.rng.normal(ASV_MEANS[self.labels], spread).clip(-1, 1)

    def new_cm(self, spread=2.0):
        return self.rng.normal(CM_MEANS[self.labels], spread)

    def noise(self):
        return self.rng.normal(size=len(self.labels))

    def inputs(self, asv=None, cm=None):
        """`asv` and `cm` are scores by branch name."""
        trials = Trials(Path(self.name), strings(self.speakers), strings(self.utterances), self.labels, {})
        return Inputs(trials, asv or {"asv": self.asv}, {"cm": self.cm} if cm is None else cm)

    def write_key(self, path):
        words = [LABEL_NAMES[label] for label in self.labels]
        return write(path, *map(" ".join, zip(self.speakers, self.utterances, words)))

    def write_trial_scores(self, path, scores):
        return write(path, *(f"{a} {b} {score}" for a, b, score in zip(self.speakers, self.utterances, scores)))

    def write_utterance_scores(self, path, scores):
        """In another order than the trials'."""
        return write(path, *reversed([f"{utterance} {score}" for utterance, score in zip(self.utterances, scores)]))

    def files(self, asv=None, cm=None, stem=None):
        """Write STEM.asv, STEM.cm and STEM.key, and return the options that name the first two."""
        stem = stem or self.name
        self.write_trial_scores(f"{stem}.asv", self.asv if asv is None else asv)
        self.write_utterance_scores(f"{stem}.cm", self.cm if cm is None else cm)
        self.write_key(f"{stem}.key")
        return f"--asv {stem}.asv --cm {stem}.cm"


def made_set(name, counts=(500, 500, 500), seed=0):
    return MadeSet(name, np.repeat([0, 1, 2], counts), np.random.default_rng([seed, *name.encode()]))


def add_branch(name, task, sets, scores_of, exp="exp"):
    """Import a branch with the scores `scores_of(made)` for each of the made `sets`, and score their lists."""
    options = []
    for made in sets:
        made.write_key(f"data/{made.name}/trials")
        write(f"data/{made.name}/wav.scp", "unused unused.wav")  # it makes the folder a set
        options += ["--scores", made.write_trial_scores(f"lists/{made.name}.{name}", scores_of(made))]
    run(f"import-branch --overwrite --exp {exp} --branch {name} --task {task}", *options)
    run(f"score --exp {exp} --branch {name}", *(f"data/{made.name}" for made in sets))


def made_experiment(*sets):
    add_branch("asv", "asv", sets, lambda made: made.asv)
    add_branch("cm", "cm", sets, lambda made: made.cm)


def adcf(scores, labels, threshold, weights=(0.9405, 0.095, 0.5)):
    """The a-DCF at a threshold, or at each of an array of them, straight from its definition."""
    accepted = [(scores[labels == label] > np.asarray(threshold)[..., None]).mean(-1) for label in range(3)]
    cost = weights[0] * (1 - accepted[0]) + weights[1] * accepted[1] + weights[2] * accepted[2]
    return cost / min(weights[0], weights[1] + weights[2])


def contents(folder):
    """Every file's bytes, apart from locks."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock"]
    return {path: path.read_bytes() for path in files if path.name != ".lock"}
