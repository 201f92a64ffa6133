"""Fused scores in Kaldi's format and the challenges'."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.inputs import Inputs
from sasvkit.kaldi.columns import encode, strings
from sasvkit.kaldi.scores import write_scores
from sasvkit.kaldi.text import write_columns

FORMATS = ("kaldi", "asvspoof5", "asvspoof5-track1", "wildspoof")


def check_format(name: str) -> None:
    if name not in FORMATS:
        raise SasvkitError(f"unknown format '{name}'; use {', '.join(FORMATS)}.")


def write_fused(path: Path, name: str, inputs: Inputs, fused: np.ndarray, has_parts: bool = True) -> None:
    keys = inputs.trials.keys
    if name == "kaldi":
        write_scores(path, inputs.trials, fused)
    elif name == "wildspoof":
        write_columns(path, [*keys, pa.array(fused)], "\t")
    elif name == "asvspoof5":
        parts = [pa.array(part) if has_parts else strings(["-"] * len(fused)) for part in (inputs.cm, inputs.asv)]
        write_columns(
            path, [*keys, *parts, pa.array(fused)], "\t", ["spk", "filename", "cm-score", "asv-score", "sasv-score"]
        )
    elif has_parts:
        numbers, utterances = encode(inputs.trials.test)
        first = np.unique(numbers, return_index=True)[1]
        write_columns(path, [utterances, pa.array(inputs.cm[first])], "\t", ["filename", "cm-score"])
    else:
        raise SasvkitError("track 1 takes a CM's scores, and this system has no CM; use --format asvspoof5.")
