"""The scores that a rule joins, lined up trial by trial."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.rules import DevScores
from sasvkit.kaldi.scores import read_score_files
from sasvkit.kaldi.trials import Trials, read_key

CM_SCALES = ("logit", "probability")


@dataclass
class Inputs:
    trials: Trials
    asv: np.ndarray
    cm: np.ndarray

    def as_dev(self) -> DevScores | None:
        return None if self.trials.labels is None else DevScores(self.asv, self.cm, self.trials.labels)


def _as_logits(scores: np.ndarray, scale: str | None, path: Path) -> np.ndarray:
    within = 0 <= scores.min() <= scores.max() <= 1
    if scale is None and within and len(scores) >= 100 and scores.min() < 0.1 < 0.9 < scores.max():
        raise SasvkitError(
            f"{path}: the CM scores fill 0 to 1 like probabilities, but the rules take logits; "
            "say which they are with --cm-scale probability or --cm-scale logit."
        )
    if scale != "probability":
        return scores
    if not within:
        raise SasvkitError(f"{path}: the CM scores leave 0 to 1, so they are no probabilities; drop --cm-scale.")
    scores = scores.clip(np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
    return np.log(scores) - np.log1p(-scores)


def read_inputs(
    asv: Sequence[Path],
    cm: Sequence[Path],
    key: Path | Trials | None,
    cm_scale: str | None,
    columns: str | None = None,
    key_columns: str | None = None,
) -> Inputs:
    """The trials are the key's, or else the first ASV file's. Several files of one task are averaged."""
    if cm_scale not in (None, *CM_SCALES):
        raise SasvkitError(f"unknown --cm-scale '{cm_scale}'; use {' or '.join(CM_SCALES)}.")
    files = read_score_files([*asv, *cm], columns)
    trials = read_key(key, key_columns) if isinstance(key, Path) else key or files[asv[0]].trials
    for path, listed in [(trials.path, trials), *((path, files[path].trials) for path in asv)]:
        if listed.enrol is None:
            raise SasvkitError(f"{path} lists utterances, not trials; here each line must start with `enrol test`.")
    if key is None:
        for path, other in files.items():
            if other.trials.enrol is not None and len(other.trials) > len(trials):
                files[asv[0]].rows_for(other.trials)  # refuses, naming the trials that would be dropped
            if trials.labels is None and other.trials.labels is not None and other.trials.enrol is not None:
                trials = replace(trials, labels=other.trials.labels[files[path].rows_for(trials)])
    speaker = [files[path].column("asv")[files[path].rows_for(trials)] for path in asv]
    spoof = [_as_logits(files[path].column("cm"), cm_scale, path)[files[path].rows_for(trials)] for path in cm]
    return Inputs(trials, np.mean(speaker, axis=0), np.mean(spoof, axis=0) if spoof else np.zeros(len(trials)))
