"""The scores that are fused, lined up trial by trial."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET, TRIAL_LABELS
from sasvkit.fusion.rules import ASV_ONLY, UNFUSED
from sasvkit.kaldi.columns import encode
from sasvkit.kaldi.trials import Trials


@dataclass
class Inputs:
    """Each branch's scores (N,) of a list, by name. Branches of task sasv stand under `asv`.

    For the CM alone, the list may be one of utterances. `utt2spk_files` name the speakers of its ids.
    """

    trials: Trials
    asv: dict[str, np.ndarray]
    cm: dict[str, np.ndarray]
    utt2spk_files: Sequence[Path] = ()

    @property
    def labels(self) -> np.ndarray:
        assert self.trials.labels is not None
        return self.trials.labels

    @cached_property
    def utterance_rows(self) -> np.ndarray:
        """The first trial of each test utterance."""
        utterances, _ = encode(self.trials.test)
        return np.unique(utterances, return_index=True)[1]

    def cm_by_utterance(self) -> Inputs:
        rows = self.utterance_rows
        utterances = Trials(self.trials.path, None, self.trials.test.take(rows), None, {})
        return Inputs(utterances, {}, {name: scores[rows] for name, scores in self.cm.items()})

    def two_classes(self, task: str, method: str) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """The scores (M,) on which the "asv" or the "cm" branches are judged, and which of them are to be accepted.

        That is bona fide against spoofed utterances for a CM, targets against non-targets for an ASV branch, and
        targets against all else for a branch of task sasv.
        """
        if task == "cm":
            rows = self.utterance_rows
            return {name: scores[rows] for name, scores in self.cm.items()}, self.labels[rows] != SPOOF
        rows = np.flatnonzero((self.labels != SPOOF) | (method == UNFUSED))
        return {name: scores[rows] for name, scores in self.asv.items()}, self.labels[rows] == TARGET


def lack_of_dev(dev: Inputs | None, method: str) -> str:
    """Why no thresholds can be fitted on `dev`; empty if they can."""
    if dev is None or dev.trials.labels is None:
        return "there are no labelled dev scores"
    needed = (TARGET, NONTARGET) if method == ASV_ONLY else (TARGET, NONTARGET, SPOOF)
    for label in needed:
        if not (dev.labels == label).any():
            return f"{dev.trials.path} has no {TRIAL_LABELS[label]} trials"
    return ""
