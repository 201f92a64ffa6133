"""A Kaldi data directory, held as columns in the bytewise order of its utterance ids."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, starmap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.base.storage import file_digest
from sasvkit.kaldi.columns import describe_rows, find, refuse_duplicates
from sasvkit.kaldi.tables import Table, read_keyed, read_table
from sasvkit.kaldi.trials import read_enrolments

MISSING = 0  # the signature of audio that is not there
_ROWS_AT_ONCE = 100_000  # bounds the memory that Python's strings take
_FILES_A_TASK = 16


@dataclass(frozen=True)
class Utterance:
    """`location` is a file, an entry of an ark (`file.ark:offset`), or a command that ends in `|`.

    `start` and `end` are in seconds, and `channel` counts from 1.
    """

    id: str
    location: str
    start: float = 0.0
    end: float | None = None
    channel: int | None = None

    @property
    def is_pipe(self) -> bool:
        return self.location.endswith("|")


def check_channel(channel: int | None) -> None:
    if channel is not None and (not isinstance(channel, int | np.integer) or channel < 1):
        raise SasvkitError(f"there is no channel {channel!r}: channels count from 1, so the left one is 1.")


def file_and_offset(location: str) -> tuple[str, int | None]:
    """Split `file.ark:offset`. A plain file has no offset, even if its name looks like that."""
    name, _, offset = location.rpartition(":")
    if name and offset.isdecimal() and not os.path.exists(location):
        return name, int(offset)
    return location, None


def augmented_folder(data: Path, kind: str) -> Path:
    """Where the augmented copies of a data directory go: beside it, with the kind added to its name."""
    if data.name in ("", ".."):
        data = data.resolve()
    return data.with_name(f"{data.name}_{kind}")


def _files_of(location: str) -> list[str]:
    """The files that a wav.scp entry reads. For a command, they are those of its words that name a file."""
    if location.endswith("|"):
        words = [word.strip("'\"|") for word in location.split()]
        return [word for word in words if os.path.isfile(word)]
    return [file_and_offset(location)[0]]


def _signature(location: str, part: str) -> int:
    """`part` describes the segment and the channel."""
    try:
        states = [(state.st_size, state.st_mtime_ns) for state in map(os.stat, _files_of(location))]
    except OSError, ValueError:
        return MISSING
    return int.from_bytes(hashlib.blake2b(f"{location} {part} {states}".encode(), digest_size=8).digest())


def _digest_files(files: Sequence[str]) -> list[str | None]:
    return [file_digest(Path(file)) for file in files]


def _describe_content(location: str, digests: dict[str, str]) -> str:
    """A wav.scp entry with each file's digest in place of its path."""
    if location.endswith("|"):
        return " ".join(digests.get(word.strip("'\"|"), word) for word in location.split())
    file, offset = file_and_offset(location)
    return f"{digests[file]}:{offset}"


def _refuse_rows(table: Table, is_bad: np.ndarray, fault: str, remedy: str) -> None:
    rows = np.flatnonzero(is_bad)
    if len(rows):
        examples = describe_rows([table["key"]], rows)
        raise SasvkitError(f"{table.where(int(rows[0]))}: {len(rows)} {fault} ({examples}); {remedy}.")


def _refuse_escaping_ids(table: Table) -> None:
    if pc.any(pc.match_substring(table["key"], "..")).as_py():  # far quicker than the exact pattern
        escapes = pc.match_substring_regex(table["key"], r"(^|[/\\])\.\.([/\\]|$)")
        _refuse_rows(table, np.asarray(escapes), "ids hold '../'", "rename them")


def _read_segments(path: Path, recordings: Table) -> tuple[Table, pa.Array, np.ndarray]:
    """The table of a segments file, each segment's wav.scp entry, and its start and end (N, 2)."""
    table = read_table(path, "key recording start end")
    refuse_duplicates([table["key"]], table.where, "ids")
    starts, ends = table.numbers("start"), table.numbers("end")
    recording_rows = find(table["recording"], recordings["key"])
    _refuse_rows(table, recording_rows < 0, "segments name no recording of wav.scp", "mend or remove them")
    is_backwards = (ends <= starts) & (ends != -1)
    _refuse_rows(table, (starts < 0) | is_backwards, "segments have impossible times", "mend or remove them")
    return table, recordings["value"].take(recording_rows), np.stack([starts, ends], axis=1)


@dataclass
class DataDir:
    """A row is an utterance's place in `ids`."""

    path: Path
    ids: pa.Array
    locations: pa.Array
    segments: np.ndarray | None = None  # (N, 2) seconds; an end below 0 is the recording's end
    allow_pipes: bool = False
    channel: int | None = None  # counted from 1

    def __post_init__(self) -> None:
        check_channel(self.channel)

    @classmethod
    def read(cls, path: Path, allow_pipes: bool = False, channel: int | None = None) -> DataDir:
        if not (path / "wav.scp").is_file():
            raise SasvkitError(f"{path} is not a data directory: it has no wav.scp. Run `sasvkit prepare-data` first.")
        table = read_keyed(path / "wav.scp")
        locations, segments = table["value"], None
        if (path / "segments").is_file():
            table, locations, segments = _read_segments(path / "segments", table)
        _refuse_escaping_ids(table)
        order = pc.sort_indices(table["key"]).to_numpy()
        if segments is not None:
            segments = segments[order]
        return cls(path, table["key"].take(order), locations.take(order), segments, allow_pipes, channel)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, row: int) -> Utterance:
        start, end = (0.0, -1.0) if self.segments is None else self.segments[row].tolist()
        location = self.locations[row].as_py()
        return Utterance(self.ids[row].as_py(), location, start, None if end < 0 else end, self.channel)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def _aligned(self, name: str, layout: str) -> tuple[Table, np.ndarray]:
        """A utt2* list, and each utterance's row in it."""
        table = read_table(self.path / name, layout)
        refuse_duplicates([table["key"]], table.where, "ids")
        rows = np.arange(len(self)) if table["key"].equals(self.ids) else find(self.ids, table["key"])
        missing = np.flatnonzero(rows < 0)
        if len(missing):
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

    def _entries(self, rows: np.ndarray) -> Iterator[tuple[str, str]]:
        """Each row's wav.scp entry, and a description of its segment and channel."""
        channel = "" if self.channel is None else f" channel {self.channel}"
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            batch = rows[start : start + _ROWS_AT_ONCE]
            segments = [""] * len(batch) if self.segments is None else self.segments[batch].tolist()
            for location, segment in zip(self.locations.take(batch).to_pylist(), segments):
                yield location, f"{segment}{channel}"

    def signatures(self, rows: np.ndarray) -> np.ndarray:
        """For each row, a number that changes whenever its audio does; MISSING where the file is absent."""
        return np.fromiter(starmap(_signature, self._entries(rows)), np.uint64, len(rows))

    def content_digest(self, rows: np.ndarray) -> str | None:
        """A digest of the rows' audio files, segments and channel, in the order of `rows`; None if a file is absent.

        Unlike the signatures, it reads every file, and it stays the same when they are moved or touched.
        """
        distinct: set[str] = set()
        for location, _ in self._entries(rows):
            distinct.update(_files_of(location))
        files = sorted(distinct)
        batches = [files[start : start + _FILES_A_TASK] for start in range(0, len(files), _FILES_A_TASK)]
        found = chain.from_iterable(prefetch(_digest_files, batches, reading_threads()))
        digests = {}
        for file, digest in zip(files, found):
            if digest is None:
                return None
            digests[file] = digest
        state = hashlib.sha256()
        for location, part in self._entries(rows):
            state.update(f"{_describe_content(location, digests)} {part}\n".encode())
        return state.hexdigest()[:24]

    def check_pipes(self, rows: np.ndarray) -> None:
        """Refuse rows whose wav.scp entry is a command, unless commands are allowed."""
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
        missing = rows[signatures == MISSING]
        if len(missing):
            files = first_few(f"{self[row].id}: {self[row].location}" for row in missing)
            raise SasvkitError(
                f"{self.path / 'wav.scp'}: {len(missing)} audio files do not exist ({files}); "
                "restore them or mend the paths."
            )
        return signatures
