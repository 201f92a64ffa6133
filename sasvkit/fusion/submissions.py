"""Fused scores in Kaldi's format and in the challenges'."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.scores import write_scores
from sasvkit.kaldi.text import write_columns
from sasvkit.kaldi.trials import Trials

KALDI, TRACK_1 = "kaldi", "asvspoof5-track1"


@dataclass
class Fused:
    """A list's fused scores (N,), with the ASV and CM scores (N,) behind them if the system has both.

    `track_1` has the utterances of that submission and their CM scores, if it is asked for.
    """

    trials: Trials
    scores: np.ndarray
    asv: np.ndarray | None = None
    cm: np.ndarray | None = None
    track_1: tuple[pa.Array, np.ndarray] | None = None


def _write_kaldi(path: Path, fused: Fused) -> None:
    write_scores(path, fused.trials, fused.scores)


def _write_track_2(path: Path, fused: Fused) -> None:
    columns = list(fused.trials.keys)
    for part in (fused.cm, fused.asv, fused.scores):
        columns.append(strings(["-"] * len(fused.trials)) if part is None else pa.array(part))
    write_columns(path, columns, "\t", ["spk", "filename", "cm-score", "asv-score", "sasv-score"])


def _write_track_1(path: Path, fused: Fused) -> None:
    assert fused.track_1
    utterances, scores = fused.track_1
    write_columns(path, [utterances, pa.array(scores)], "\t", ["filename", "cm-score"])


def _write_wildspoof(path: Path, fused: Fused) -> None:
    write_columns(path, [*fused.trials.keys, pa.array(fused.scores)], "\t")


WRITERS = {KALDI: _write_kaldi, "asvspoof5": _write_track_2, TRACK_1: _write_track_1, "wildspoof": _write_wildspoof}


def check_format(name: str) -> None:
    if name not in WRITERS:
        raise SasvkitError(f"unknown format '{name}'; use {', '.join(WRITERS)}.")
