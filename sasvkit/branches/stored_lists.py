"""Branches made of another system's output: embedding arks, score lists, or both."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import locked, write_record
from sasvkit.experiment.folder import StoredBranch
from sasvkit.kaldi.ark import read_vectors, write_ark
from sasvkit.kaldi.columns import describe_rows, find, refuse_duplicates
from sasvkit.kaldi.scores import read_scores, write_scores
from sasvkit.kaldi.trials import Trials
from sasvkit.scoring.pairing import blocks, unit


def _joined_vectors(paths: Sequence[Path]) -> tuple[pa.Array, np.ndarray]:
    parts = [read_vectors(path) for path in paths]
    if len({vectors.shape[1] for _, vectors in parts}) > 1:
        raise SasvkitError("the arks hold embeddings of different lengths; import one system's at a time.")
    ids, vectors = pa.concat_arrays([ids for ids, _ in parts]), np.concatenate([vectors for _, vectors in parts])
    refuse_duplicates([ids], lambda _: " and ".join(map(str, paths)), "ids")
    if len(zero := np.flatnonzero(~vectors.any(axis=1))):
        raise SasvkitError(f"{len(zero)} embeddings are all zero ({describe_rows([ids], zero)}); make them again.")
    return ids, vectors


def _joined_scores(paths: Sequence[Path], task: str) -> tuple[Trials, np.ndarray]:
    parts = [read_scores(path) for path in paths]
    widths = {len(part.trials.keys) for part in parts}
    if len(widths) > 1 or (task != "cm" and widths == {1}):
        raise SasvkitError("the lists must all have `enrol test score` lines or, for a CM, all `utterance score`.")
    keys = [pa.concat_arrays(column) for column in zip(*(part.trials.keys for part in parts))]
    refuse_duplicates(keys, lambda _: " and ".join(map(str, paths)), "trials")
    trials = Trials(paths[0], keys[0] if len(keys) == 2 else None, keys[-1], None, {})
    return trials, np.concatenate([part.column("score" if task == "sasv" else task) for part in parts])


def import_branch(
    slot: StoredBranch, task: str, embeddings: Sequence[Path], scores: Sequence[Path], overwrite: bool = False
) -> None:
    if not embeddings and not scores:
        raise SasvkitError("give --embeddings, --scores or both.")
    if task == "cm" and not scores:
        raise SasvkitError("a CM's embeddings give no score; add --scores.")
    vectors = _joined_vectors(embeddings) if embeddings else None
    listed = _joined_scores(scores, task) if scores else None
    with locked(slot.folder, wait=False):
        if (slot.finished or slot.config_path.is_file()) and not overwrite:
            raise SasvkitError(f"{slot.folder} exists; use another name, or add --overwrite.")
        old = (slot.import_path, slot.weights_path, slot.config_path, slot.checkpoint_path)
        for path in (*old, slot.imported_embeddings, slot.imported_scores):
            path.unlink(missing_ok=True)
        if vectors:
            write_ark(slot.imported_embeddings, zip(vectors[0].to_pylist(), vectors[1]))
        if listed:
            write_scores(slot.imported_scores, *listed)
        write_record(slot.import_path, {"task": task, "files": [path.name for path in (*embeddings, *scores)]})


def imported_vectors(branch: StoredBranch, ids: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The branch's unit embeddings, and the row of each id."""
    if not branch.imported_embeddings.is_file():
        raise SasvkitError(f"{branch.folder} has no embeddings; import it again with --embeddings.")
    known, vectors = read_vectors(branch.imported_embeddings)
    rows = find(ids, known)
    if len(missing := np.flatnonzero(rows < 0)):
        raise SasvkitError(
            f"{branch.folder} has no embedding for {len(missing)} ids ({describe_rows([ids], missing)}); "
            "import it again with every set's ark."
        )
    for block in blocks(len(vectors)):
        vectors[block] = unit(vectors[block])
    return vectors, rows
