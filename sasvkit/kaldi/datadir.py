"""A Kaldi data directory, held as columns in the bytewise order of its utterance ids."""

import hashlib
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.kaldi.columns import describe_rows, find, refuse_duplicates
from sasvkit.kaldi.tables import Table, read_keyed, read_table
from sasvkit.kaldi.trials import read_enrolments

MISSING = 0  # the signature of audio that is not there


@dataclass(frozen=True)
class Utterance:
    """`location` is a file, or a command that ends in `|`. `start` and `end` are in seconds."""

    id: str
    location: str
    start: float = 0.0
    end: float | None = None

    @property
    def is_pipe(self) -> bool:
        return self.location.endswith("|")


def augmented_folder(data: Path, kind: str) -> Path:
    data = data.resolve() if data.name in ("", "..") else data
    return data.with_name(f"{data.name}_{kind}")


def _signature(location: str, segment: str) -> int:
    piped = location.endswith("|")
    files = [word for part in location.split() if os.path.isfile(word := part.strip("'\"|"))] if piped else [location]
    try:
        states = [(state.st_size, state.st_mtime_ns) for state in map(os.stat, files)]
    except (OSError, ValueError):
        return MISSING
    return int.from_bytes(hashlib.blake2b(f"{location} {segment} {states}".encode(), digest_size=8).digest())


def _refuse_escaping_ids(table: Table) -> None:
    ids = table["key"]
    if pc.any(pc.match_substring(ids, "..")).as_py():
        rows = np.flatnonzero(pc.match_substring_regex(ids, r"(^|[/\\])\.\.([/\\]|$)"))
        if len(rows):
            raise SasvkitError(
                f"{table.where(int(rows[0]))}: {len(rows)} ids hold '../' ({describe_rows([ids], rows)}); rename them."
            )


@dataclass
class DataDir:
    path: Path
    ids: pa.Array
    locations: pa.Array
    segments: np.ndarray | None = None  # (N, 2) seconds; an end below 0 is the recording's end
    allow_pipes: bool = False
    channel: int | None = None  # counted from 1

    @classmethod
    def read(cls, path: Path, allow_pipes: bool = False, channel: int | None = None) -> "DataDir":
        if not (path / "wav.scp").is_file():
            raise SasvkitError(f"{path} is not a data directory: it has no wav.scp. Run `sasvkit prepare-data` first.")
        audio = table = read_keyed(path / "wav.scp")
        locations, segments = audio["value"], None
        if (path / "segments").is_file():
            table = read_table(path / "segments", "key recording start end")
            refuse_duplicates([table["key"]], table.where, "ids")
            segments = np.stack([table.numbers("start"), table.numbers("end")], axis=1)
            recordings = find(table["recording"], audio["key"])
            backwards = (segments[:, 0] < 0) | ((segments[:, 1] <= segments[:, 0]) & (segments[:, 1] != -1))
            for bad, fault in [(recordings < 0, "name no recording of wav.scp"), (backwards, "have impossible times")]:
                if len(rows := np.flatnonzero(bad)):
                    raise SasvkitError(
                        f"{table.where(int(rows[0]))}: {len(rows)} segments {fault} "
                        f"({describe_rows([table['key']], rows)}); mend or remove them."
                    )
            locations = locations.take(recordings)
        _refuse_escaping_ids(table)
        order = pc.sort_indices(table["key"]).to_numpy()
        ordered_segments = None if segments is None else segments[order]
        return cls(path, table["key"].take(order), locations.take(order), ordered_segments, allow_pipes, channel)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Utterance:
        start, end = (0.0, -1.0) if self.segments is None else self.segments[row].tolist()
        return Utterance(self.ids[row].as_py(), self.locations[row].as_py(), start, None if end < 0 else end)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def _aligned(self, name: str, layout: str) -> tuple[Table, np.ndarray]:
        table = read_table(self.path / name, layout)
        refuse_duplicates([table["key"]], table.where, "ids")
        rows = np.arange(len(self)) if table["key"].equals(self.ids) else find(self.ids, table["key"])
        if len(missing := np.flatnonzero(rows < 0)):
            raise SasvkitError(
                f"{table.path} lacks {len(missing)} utterances ({describe_rows([self.ids], missing)}); "
                "add them, or remove them from wav.scp."
            )
        return table, rows

    def column(self, name: str) -> pa.Array:
        """The values of a utt2* list, one for each utterance."""
        table, rows = self._aligned(name, "key value")
        return table["value"].take(rows)

    @cached_property
    def spoofed(self) -> np.ndarray:
        """From utt2label. A directory without one is all bona fide, as plain speaker corpora are."""
        if not self.has("utt2label"):
            return np.zeros(len(self), bool)
        table, rows = self._aligned("utt2label", "key cm_label")
        return table.codes("cm_label").astype(bool)[rows]

    @cached_property
    def enrolments(self) -> dict[str, list[str]]:
        return read_enrolments(self.path / "enroll") if self.has("enroll") else {}

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        """For each row, a number that changes whenever its audio does; MISSING where the file is absent."""
        found = np.empty(len(rows), np.uint64)
        for start in range(0, len(rows), 100_000):
            part = rows[start : start + 100_000]
            segments = [""] * len(part) if self.segments is None else map(str, self.segments[part].tolist())
            found[start : start + len(part)] = list(map(_signature, self.locations.take(part).to_pylist(), segments))
        return found

    def check_pipes(self, rows: np.ndarray) -> None:
        piped = rows[np.asarray(pc.ends_with(self.locations, "|"))[rows]]
        if len(piped) and not self.allow_pipes:
            raise SasvkitError(
                f"{self.path / 'wav.scp'}: {len(piped)} entries are commands ({describe_rows([self.ids], piped)}); "
                "if you trust them, add --allow-pipes."
            )

    def require_audio(self, rows: np.ndarray) -> np.ndarray:
        """The rows' signatures, after checking that their audio exists and may be read."""
        self.check_pipes(rows)
        signatures = self.signatures(rows)
        if len(missing := rows[signatures == MISSING]):
            files = first_few(f"{self[row].id}: {self[row].location}" for row in missing)
            raise SasvkitError(
                f"{self.path / 'wav.scp'}: {len(missing)} audio files do not exist ({files}); "
                "restore them or mend the paths."
            )
        return signatures
