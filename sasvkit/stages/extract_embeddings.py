"""`extract --branch`: a data directory's embeddings, in one process or in shards."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.parallel import Shard
from sasvkit.branches.interface import Branch
from sasvkit.experiment.extraction import Extractor
from sasvkit.experiment.locating import locate_cm_trials, pair
from sasvkit.experiment.scored_set import cm_trials_beside
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import read_trials


def _rows(data: DataDir, trials_only: bool, bonafide_only: bool) -> np.ndarray:
    keep = ~data.spoofed if bonafide_only else np.ones(len(data), bool)
    if trials_only:
        trials = read_trials(data.path / "trials", option=None)
        keep &= find(data.ids, pair(trials, [data.path]).utterances) >= 0
    if not keep.any():
        raise SasvkitError(f"{data.path} has no such utterances; check its trials and utt2label.")
    return np.flatnonzero(keep)


def extract_embeddings(
    extractor: Extractor, data: DataDir, shard: Shard, trials_only: bool, bonafide_only: bool
) -> tuple[list[Path], bool]:
    """Return each branch's scp, and whether all shards have finished, so that those files are written."""
    finished = extractor.extract(data, _rows(data, trials_only, bonafide_only), shard) is not None
    cm_trials = cm_trials_beside(data.path / "trials")
    countermeasures: Sequence[Branch] = [branch for branch in extractor.branches if branch.task == "cm"]
    if trials_only and not bonafide_only and cm_trials:
        rows = locate_cm_trials(cm_trials, data).rows
        finished &= extractor.extract(data, rows, shard, only=countermeasures) is not None
    return [extractor.store(branch, data).scp for branch in extractor.branches], finished
