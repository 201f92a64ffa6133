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
from sasvkit.base.storage import file_digest, read_arrays, replacing, write_arrays
from sasvkit.kaldi.ark import read_vectors, scp_locations, write_ark
from sasvkit.kaldi.columns import find, find_numbers, strings
from sasvkit.kaldi.text import write_columns

PRECISIONS = ("fp32", "bf16", "int8")
_INDEX_ARRAYS = ("scores", "signatures", "precisions")


@dataclass
class Embeddings:
    """Unit vectors (N, E) with each one's CM score, audio signature and place in PRECISIONS."""

    ids: pa.Array
    vectors: np.ndarray
    scores: np.ndarray
    signatures: np.ndarray
    precisions: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Embeddings"]) -> "Embeddings":
        if not parts:
            return cls(strings([]), np.empty((0, 0), np.float32), np.empty(0), np.empty(0, np.uint64), np.empty(0))
        if len(parts) == 1:
            return parts[0]
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("vectors", *_INDEX_ARRAYS))
        return cls(pa.concat_arrays([part.ids for part in parts]), *arrays)

    def rows_for(self, ids: pa.Array, signatures: np.ndarray, precision: str) -> np.ndarray:
        """Where each distinct utterance's current embedding is, or -1. `auto` takes fp32 and bf16 alike."""
        allowed = [PRECISIONS.index(name) for name in (PRECISIONS[:2] if precision == "auto" else [precision])]
        candidates = np.flatnonzero(np.isin(self.precisions, allowed))
        if not len(candidates):
            return np.full(len(ids), -1)
        # An id may be here twice, from before and after its audio changed, and two ids may share one file.
        keys = signatures + np.arange(len(ids), dtype=np.uint64)
        owners = find(self.ids, ids)[candidates]
        candidates, owners = candidates[owners >= 0], owners[owners >= 0]
        found = find_numbers(keys, self.signatures[candidates] + owners.astype(np.uint64))
        return np.append(candidates, -1)[found]


class EmbeddingStore:
    """embeddings.ark, .scp and .index, and under parts/ what unfinished jobs have added. Hold `folder`'s lock."""

    def __init__(self, folder: Path, branch_digest: str) -> None:
        self.folder, self.branch_digest = folder, branch_digest
        self.ark, self.parts = folder / "embeddings.ark", folder / "parts"

    def _read(self, ark: Path) -> Embeddings | None:
        index = ark.with_suffix(".index")
        if not index.is_file():
            return None
        arrays, record = read_arrays(index)
        if record["branch"] != self.branch_digest:
            return None
        if record["ark"] != file_digest(ark):
            log(f"{ark} is cut short or was changed, so it is not used; extracting again.")
            return None
        return Embeddings(*read_vectors(ark), *(arrays[name] for name in _INDEX_ARRAYS))

    def _write(self, ark: Path, embeddings: Embeddings, rows: np.ndarray) -> np.ndarray:
        entries = zip(embeddings.ids.take(rows).to_pylist(), (embeddings.vectors[row] for row in rows))
        arrays = {name: getattr(embeddings, name)[rows] for name in _INDEX_ARRAYS}
        with replacing(ark.with_suffix(".index")) as index, replacing(ark) as temporary:  # both written, then renamed
            offsets = write_ark(temporary, entries)
            write_arrays(index, arrays, {"branch": self.branch_digest, "ark": file_digest(temporary)})
        return offsets

    def read(self) -> Embeddings:
        arks = [*sorted(self.parts.glob("*.ark")), self.ark]
        return Embeddings.join([part for part in map(self._read, arks) if part is not None])

    def add(self, embeddings: Embeddings) -> None:
        self._write(self.parts / f"{uuid.uuid4().hex}.ark", embeddings, np.arange(len(embeddings.ids)))

    def settle(self, embeddings: Embeddings, current: np.ndarray, known_ids: pa.Array) -> None:
        """Merge the parts into one sorted ark: the `current` rows, and earlier ones of ids that the set still has."""
        scp = self.ark.with_suffix(".scp")
        wanted = find(embeddings.ids, known_ids) >= 0
        if not self.parts.exists() and wanted.all() and _points_at(scp, self.ark):
            return
        rows = np.concatenate([current, np.flatnonzero(wanted)])
        ids = embeddings.ids.take(rows)
        rows = rows[find(pc.unique(ids).sort(), ids)]
        scp.unlink(missing_ok=True)
        offsets = self._write(self.ark, embeddings, rows)
        if embeddings.scores.any():
            write_columns(self.folder / "utt2score", [embeddings.ids.take(rows), pa.array(embeddings.scores[rows])])
        write_columns(scp, [embeddings.ids.take(rows), scp_locations(self.ark, offsets)])
        shutil.rmtree(self.parts, ignore_errors=True)


def _points_at(scp: Path, ark: Path) -> bool:
    if not scp.is_file():
        return False
    with scp.open("rb") as file:
        return f" {ark.resolve()}:".encode() in file.readline()
