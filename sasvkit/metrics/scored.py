"""The arrays that are measured."""

from dataclasses import dataclass, fields, replace

import numpy as np

from sasvkit.base.labels import SPOOF, TARGET


@dataclass
class Scored:
    """A system's scores (N,) with their labels and, where they are known, the ASV and CM scores behind them.

    The rows are trials, or else utterances, of which the bona fide ones are labelled TARGET. `utterances` numbers
    each trial's test utterance; without it, no utterance is tested twice.
    """

    labels: np.ndarray
    scores: np.ndarray
    are_trials: bool = True
    asv: np.ndarray | None = None
    cm: np.ndarray | None = None
    utterances: np.ndarray | None = None

    @property
    def counts(self) -> list[int]:
        """The number of rows in each class."""
        return [int(np.count_nonzero(self.labels == label)) for label in range(3)]

    @property
    def is_cm(self) -> bool:
        """Whether the system is a CM alone."""
        return self.cm is self.scores or not self.are_trials

    def take(self, rows: np.ndarray) -> Scored:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        taken = {name: value[rows] for name, value in values.items() if isinstance(value, np.ndarray)}
        if self.cm is self.scores:
            taken["cm"] = taken["scores"]
        return replace(self, **taken)

    def worst_rows(self, count: int) -> np.ndarray:
        """The `count` lowest targets, then as many of the highest of each other class.

        A CM is judged by utterance, and for it non-targets are bona fide too.
        """
        rows, labels = np.arange(len(self.labels)), self.labels
        if self.is_cm:
            rows = np.sort(self.utterance_rows())
            labels = np.where(labels[rows] == SPOOF, SPOOF, TARGET)
        worst = []
        for label in range(3):
            members = rows[labels == label]
            margins = self.scores[members] if label == TARGET else -self.scores[members]
            worst.append(members[np.argsort(margins, kind="stable")[:count]])
        return np.concatenate(worst)

    def utterance_rows(self) -> np.ndarray:
        """The first row of each test utterance."""
        if self.utterances is None:
            return np.arange(len(self.labels))
        return np.unique(self.utterances, return_index=True)[1]

    def cm_by_utterance(self) -> Scored:
        """The CM's scores with each test utterance counted once."""
        assert self.cm is not None
        rows = self.utterance_rows()
        labels = np.where(self.labels[rows] == SPOOF, SPOOF, TARGET)
        return Scored(labels, self.cm[rows], are_trials=False, cm=self.cm[rows])
