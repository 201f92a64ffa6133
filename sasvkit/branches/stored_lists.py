"""Branches made of another system's output: embedding arks, score lists, or both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import StoredListsRecord, Task
from sasvkit.base.storage import digest, file_digest
from sasvkit.branches.interface import Branch, EmbeddingTable, Summary, TrialInputs
from sasvkit.kaldi.ark import read_vectors, write_ark
from sasvkit.kaldi.columns import describe_rows, find, refuse_duplicates
from sasvkit.kaldi.scores import read_scores, write_scores
from sasvkit.kaldi.trials import Trials
from sasvkit.scoring.pairing import blocks
from sasvkit.scoring.pooling import unit

RECORD, EMBEDDINGS, SCORES = "imported.json", "imported.ark", "imported.scores"


class StoredListsBranch(Branch):
    FILES = (RECORD, EMBEDDINGS, SCORES)

    @cached_property
    def record(self) -> StoredListsRecord:
        return StoredListsRecord.require(self.folder / RECORD)

    @property
    def task(self) -> Task:
        return self.record.task

    @cached_property
    def digest(self) -> str:
        # Stored scores and fusions hold this digest, so it keeps the form that it has in format version 1.
        record = {"task": self.task, "files": self.record.files, "version": 1}
        return digest(record, file_digest(self.folder / EMBEDDINGS), file_digest(self.folder / SCORES))

    @property
    def summary(self) -> Summary:
        return Summary("imported")

    def embeddings(self, ids: pa.Array, extracted: Mapping[str, EmbeddingTable]) -> EmbeddingTable:
        if not (self.folder / EMBEDDINGS).is_file():
            raise SasvkitError(f"{self.folder} has no embeddings; import it again with --embeddings.")
        known, vectors = read_vectors(self.folder / EMBEDDINGS)
        rows = find(ids, known)
        missing = np.flatnonzero(rows < 0)
        if len(missing):
            raise SasvkitError(
                f"{self.folder} has no embedding for {len(missing)} ids ({describe_rows([ids], missing)}); "
                "import it again with every set's ark."
            )
        for block in blocks(len(vectors)):  # in place, since the ark may take gigabytes
            vectors[block] = unit(vectors[block])
        return EmbeddingTable(vectors, np.zeros(len(vectors), np.float32), rows)

    def score(self, trials: TrialInputs) -> np.ndarray:
        """The listed scores, if there are any. AS-norm needs the embeddings instead."""
        if trials.cohort or trials.listed is None or not (self.folder / SCORES).is_file():
            return super().score(trials)
        stored = read_scores(self.folder / SCORES, self.record.columns)
        return stored.column()[stored.rows_for(trials.listed)]

    def listed_scores(self, ids: pa.Array) -> np.ndarray | None:
        stored = read_scores(self.folder / SCORES, self.record.columns)
        rows = find(ids, stored.trials.test)
        return stored.column()[rows] if (rows >= 0).all() else None


@dataclass
class StoredLists:
    """Another system's files, read and checked, and ready to become a branch."""

    record: StoredListsRecord
    embeddings: tuple[pa.Array, np.ndarray] | None
    scores: tuple[Trials, np.ndarray] | None

    @classmethod
    def read(cls, task: Task, arks: Sequence[Path], lists: Sequence[Path], columns: str | None) -> StoredLists:
        if task == "cm" and not lists:
            raise SasvkitError("a CM's embeddings give no score; add --scores.")
        record = StoredListsRecord(task=task, files=[path.name for path in (*arks, *lists)])
        embeddings = _join_embeddings(arks) if arks else None
        scores = _join_scores(lists, task, columns) if lists else None
        if scores:
            record.columns = "test score" if scores[0].enrol is None else "enrol test score"
        return cls(record, embeddings, scores)

    def write(self, folder: Path) -> None:
        if self.embeddings:
            ids, vectors = self.embeddings
            write_ark(folder / EMBEDDINGS, zip(ids.to_pylist(), vectors))
        if self.scores:
            write_scores(folder / SCORES, *self.scores)
        self.record.write(folder / RECORD)


def _names(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))


def _join_embeddings(paths: Sequence[Path]) -> tuple[pa.Array, np.ndarray]:
    id_parts, vector_parts = zip(*map(read_vectors, paths))
    if len({vectors.shape[1] for vectors in vector_parts}) > 1:
        raise SasvkitError("the arks hold embeddings of different lengths; import one system's at a time.")
    ids = pa.concat_arrays(id_parts)
    refuse_duplicates([ids], lambda _: _names(paths), "ids")
    vectors = np.concatenate(vector_parts)
    zero = np.flatnonzero(~vectors.any(axis=1))
    if len(zero):
        raise SasvkitError(f"{len(zero)} embeddings are all zero ({describe_rows([ids], zero)}); make them again.")
    return ids, vectors


def _join_scores(paths: Sequence[Path], task: Task, columns: str | None) -> tuple[Trials, np.ndarray]:
    files = [read_scores(path, columns) for path in paths]
    by_trial = [file.trials.enrol is not None for file in files]
    if not all(by_trial) and (any(by_trial) or task != "cm"):
        raise SasvkitError("the lists must all have `enrol test score` lines or, for a CM, all `utterance score`.")
    tests = pa.concat_arrays([file.trials.test for file in files])
    enrols = pa.concat_arrays([file.trials.enrol for file in files]) if all(by_trial) else None
    trials = Trials(paths[0], enrols, tests, None, {})
    refuse_duplicates(trials.keys, lambda _: _names(paths), "trials")
    column = "score" if task == "sasv" else task
    return trials, np.concatenate([file.column(column) for file in files])
