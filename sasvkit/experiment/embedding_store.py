"""One branch's embeddings of one set. Each is kept with its audio's signature, so only what changed is redone."""

import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.console import log
from sasvkit.base.records import EmbeddingIndex
from sasvkit.base.storage import file_digest, replacing
from sasvkit.branches.options import PRECISIONS
from sasvkit.kaldi.ark import read_vectors, scp_locations, write_ark
from sasvkit.kaldi.columns import find, find_numbers, strings
from sasvkit.kaldi.text import write_columns

_INDEX_ARRAYS = ("scores", "signatures", "precisions")


@dataclass
class StoredEmbeddings:
    """Unit vectors (N, E), each with its utterance's id, CM score, audio signature and place in PRECISIONS."""

    ids: pa.Array
    vectors: np.ndarray
    scores: np.ndarray
    signatures: np.ndarray
    precisions: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[StoredEmbeddings]) -> StoredEmbeddings:
        if not parts:
            return cls(strings([]), np.empty((0, 0), np.float32), np.empty(0), np.empty(0, np.uint64), np.empty(0))
        if len(parts) == 1:
            return parts[0]
        return cls(
            pa.concat_arrays([part.ids for part in parts]),
            np.concatenate([part.vectors for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.signatures for part in parts]),
            np.concatenate([part.precisions for part in parts]),
        )

    def rows_for(self, ids: pa.Array, signatures: np.ndarray, precisions: Sequence[str]) -> np.ndarray:
        """The row of each distinct utterance's current embedding in one of those precisions, or -1."""
        wanted_as = find(self.ids, ids)
        in_precision = np.isin(self.precisions, [PRECISIONS.index(name) for name in precisions])
        candidates = np.flatnonzero(in_precision & (wanted_as >= 0))
        if not len(candidates):
            return np.full(len(ids), -1)
        # An id may be here twice, from before and after its audio changed, and two ids may share one file.
        # So the key is the sum of the signature and the id's position.
        wanted_keys = signatures + np.arange(len(ids), dtype=np.uint64)
        stored_keys = self.signatures[candidates] + wanted_as[candidates].astype(np.uint64)
        found = find_numbers(wanted_keys, stored_keys)
        return np.where(found >= 0, candidates[found], -1)


class EmbeddingStore:
    """embeddings.ark, .scp and .index, and under parts/ what unfinished jobs have added.

    The caller holds the lock of `folder`.
    """

    def __init__(self, folder: Path, branch_digest: str, keeps_pauses: bool) -> None:
        self.folder = folder
        self.branch_digest = branch_digest
        self.keeps_pauses = keeps_pauses
        self.ark = folder / "embeddings.ark"
        self.scp = folder / "embeddings.scp"
        self.parts = folder / "parts"

    def _read(self, ark: Path) -> StoredEmbeddings | None:
        index_path = ark.with_suffix(".index")
        if not index_path.is_file():
            return None
        index, arrays = EmbeddingIndex.read_with_arrays(index_path)
        if (index.branch, index.keeps_pauses) != (self.branch_digest, self.keeps_pauses):
            return None
        if index.ark != file_digest(ark):
            log(f"{ark} is cut short or was changed, so it is not used; extracting again.")
            return None
        ids, vectors = read_vectors(ark)
        return StoredEmbeddings(ids, vectors, **{name: arrays[name] for name in _INDEX_ARRAYS})

    def _write(self, ark: Path, embeddings: StoredEmbeddings, rows: np.ndarray) -> np.ndarray:
        """Return the entries' offsets. Both files are written before either is renamed."""
        ids = embeddings.ids.take(rows).to_pylist()
        vectors = (embeddings.vectors[row] for row in rows)
        arrays = {name: getattr(embeddings, name)[rows] for name in _INDEX_ARRAYS}
        with replacing(ark.with_suffix(".index")) as new_index, replacing(ark) as new_ark:
            offsets = write_ark(new_ark, zip(ids, vectors))
            index = EmbeddingIndex(branch=self.branch_digest, ark=file_digest(new_ark), keeps_pauses=self.keeps_pauses)
            index.write_with_arrays(new_index, arrays)
        return offsets

    def read(self) -> StoredEmbeddings:
        arks = [*sorted(self.parts.glob("*.ark")), self.ark]
        return StoredEmbeddings.join([part for part in map(self._read, arks) if part is not None])

    def add(self, embeddings: StoredEmbeddings) -> None:
        self._write(self.parts / f"{uuid.uuid4().hex}.ark", embeddings, np.arange(len(embeddings.ids)))

    def merge(self, embeddings: StoredEmbeddings, current: np.ndarray, known_ids: pa.Array) -> None:
        """Merge the parts into one sorted ark: the `current` rows, and earlier ones of ids that the set still has."""
        still_known = find(embeddings.ids, known_ids) >= 0
        if not self.parts.exists() and still_known.all() and self._scp_is_current():
            return
        candidates = np.concatenate([current, np.flatnonzero(still_known)])
        candidate_ids = embeddings.ids.take(candidates)
        ids = pc.unique(candidate_ids).sort()
        rows = candidates[find(ids, candidate_ids)]  # an id's first candidate, so the current row wins
        self.scp.unlink(missing_ok=True)
        offsets = self._write(self.ark, embeddings, rows)
        if embeddings.scores.any():
            write_columns(self.folder / "utt2score", [ids, pa.array(embeddings.scores[rows])])
        write_columns(self.scp, [ids, scp_locations(self.ark, offsets)])
        shutil.rmtree(self.parts, ignore_errors=True)

    def _scp_is_current(self) -> bool:
        """It holds the ark's absolute path, which moving the experiment changes."""
        if not self.scp.is_file():
            return False
        with self.scp.open("rb") as file:
            return f" {self.ark.resolve()}:".encode() in file.readline()
