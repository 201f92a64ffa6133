"""A few utterances of a set that every stage can work with, and settings that take a few steps on them."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.config import Config
from sasvkit.base.config_file import Layer
from sasvkit.kaldi.columns import encode, places_in_groups
from sasvkit.kaldi.contents import Contents
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.subsetting import subset
from sasvkit.scoring.pairing import Pairing
from sasvkit.stages.branch_sets import MAIN_SETS, corpora_of

EPOCHS = 2  # the first pays for compiling and for memory, and the second is timed
WARMUP_EPOCHS = 8
# An entry of `corpora` for a set whose sample is in data/.
IN_DATA = {"path": None, "kind": None, "audio": None, "label": None, "subset": None, "trim_silence": False}


def _of_trials(data: DataDir, whole: Contents, count: int, rng: np.random.Generator) -> pa.Array:
    """The audio of as many trials of each class."""
    trials = whole.trials
    assert trials is not None
    labels = np.zeros(len(trials)) if trials.labels is None else np.asarray(trials.labels)
    classes = np.unique(labels)
    each = max(count // (2 * len(classes)), 1)
    rows = [rng.permutation(np.flatnonzero(labels == label))[:each] for label in classes]
    return Pairing.of(trials.take(np.concatenate(rows)), data.enrolments).utterances


def _of_both_classes(data: DataDir, count: int, rng: np.random.Generator) -> pa.Array:
    """Half are spoofs if there are any. The others are pairs of one speaker, so that trials can be drawn from them."""
    spoofs = rng.permutation(np.flatnonzero(data.spoofed))[: count // 2]
    genuine = rng.permutation(np.flatnonzero(~data.spoofed))
    speakers, _ = encode(data.column("utt2spk").take(genuine))
    by_speaker = np.argsort(speakers, kind="stable")
    by_pair = np.argsort(places_in_groups(speakers[by_speaker]) // 2, kind="stable")
    in_pairs = genuine[by_speaker[by_pair]]
    return data.ids.take(np.concatenate([spoofs, in_pairs[: count - len(spoofs)]]))


def write_sample(data: DataDir, count: int, folder: Path, by_trials: bool) -> None:
    """About `count` utterances. All of the set's audio must be there, since the whole run would stop for less."""
    rng, whole = np.random.default_rng(0), Contents.read(data)
    if by_trials:
        data.require_audio(np.arange(len(data)))
    utterances = _of_trials(data, whole, count, rng) if by_trials else _of_both_classes(data, count, rng)
    part = subset(whole, utterances, quiet=True)
    part.lists.pop("feats.scp", None)
    part.write(folder, "a dry run", overwrite=True)


def few_steps(config: Config, steps: int, ranks: int) -> Layer:
    """For one task. Batches keep their size, since time and memory depend on it."""
    training = config.training
    further_sets = {name: IN_DATA for name in corpora_of(config) if name not in MAIN_SETS}
    return {
        "training": {
            "epochs": EPOCHS if training.epochs else 0,
            "epoch_size": steps * training.batch_size * training.accumulation * ranks,
            "average": 1,
            "warmup": {"epochs": WARMUP_EPOCHS if training.warmup.epochs else 0},
        },
        "runtime": {"cache_dir": None},
        "system": {"as_norm": 0},
    } | ({"corpora": further_sets} if further_sets else {})
