"""One branch's enrolled speakers, in Kaldi arks of bounded size, so that an enrolment rewrites only one of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import write_text
from sasvkit.kaldi.ark import read_named_vectors, write_ark

SPEAKERS_IN_AN_ARK = 1000


@dataclass(frozen=True)
class Entry:
    """The direction (E,) and the length of the sum of a speaker's embeddings, and how many they are."""

    vector: np.ndarray
    length: float = 1.0
    recordings: int | None = None  # unknown if the ark has no list of sums beside it

    @classmethod
    def of(cls, total: np.ndarray, recordings: int | None) -> Entry:
        length = float(np.linalg.norm(total))
        return cls((total / length).astype(np.float32), length, recordings)

    def joined_with(self, other: Entry) -> Entry:
        recordings = (self.recordings or 1) + (other.recordings or 1)
        return Entry.of(self.length * self.vector + other.length * other.vector, recordings)


class Ark:
    """A file as it was when it was read. `state` tells whether it still is."""

    def __init__(self, path: Path) -> None:
        self.path, self.state = path, _state(path)
        self.names, self.vectors = read_named_vectors(path)
        self.rows = {name: row for row, name in enumerate(self.names)}

    @cached_property
    def _sums(self) -> dict[str, tuple[float, int]]:
        path = _sums_path(self.path)
        try:
            lines = [line.split() for line in path.read_text(encoding="utf-8").splitlines()] if path.is_file() else []
            return {name: (float(length), int(recordings)) for name, recordings, length in lines}
        except ValueError:
            raise SasvkitError(f"{path} is damaged; restore or delete it.") from None

    def entry(self, name: str) -> Entry:
        return Entry(self.vectors[self.rows[name]], *self._sums.get(name, (1.0, None)))

    def entries(self) -> dict[str, Entry]:
        return {name: self.entry(name) for name in self.names}


def _state(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _sums_path(ark: Path) -> Path:
    return ark.with_suffix(".sums")


def _write_sums(ark: Path, entries: dict[str, Entry]) -> None:
    lines = [f"{name} {own.recordings} {own.length:.9g}\n" for name, own in sorted(entries.items()) if own.recordings]
    if lines:
        write_text(_sums_path(ark), "".join(lines))
    else:
        _sums_path(ark).unlink(missing_ok=True)


def _write_vectors(ark: Path, entries: dict[str, Entry]) -> None:
    if entries:
        write_ark(ark, ((name, entries[name].vector) for name in sorted(entries)))
    else:
        ark.unlink()


class SpeakerArks:
    """DIGEST.ark, and once that is full, DIGEST.1.ark and so on. Whoever writes must hold the folder's lock."""

    def __init__(self, folder: Path, digest: str) -> None:
        self.folder, self.digest = folder, digest
        self._read: dict[Path, Ark] = {}

    def _path(self, number: int) -> Path:
        return self.folder / (f"{self.digest}.{number}.ark" if number else f"{self.digest}.ark")

    def __iter__(self) -> Iterator[Ark]:
        """A file is read again only if it has changed, as when another process has enrolled someone."""
        current = {}
        for path in sorted(self.folder.glob(f"{self.digest}*.ark")):
            known = self._read.get(path)
            current[path] = known if known and known.state == _state(path) else Ark(path)
        self._read = current
        return iter(current.values())

    def names(self) -> set[str]:
        return {name for ark in self for name in ark.names}

    def holding(self, name: str) -> Ark | None:
        return next((ark for ark in self if name in ark.rows), None)

    def nearest(self, embedding: np.ndarray, count: int) -> dict[str, np.ndarray]:
        """The vectors of the speakers whose cosines with the embedding (E,) are highest."""
        arks = list(self)
        if not arks:
            return {}
        cosines = np.concatenate([ark.vectors @ embedding for ark in arks])
        starts = np.cumsum([0, *(len(ark.names) for ark in arks)])
        nearest = {}
        for position in np.argpartition(-cosines, min(count, len(cosines)) - 1)[:count]:
            number = int(starts.searchsorted(position, side="right")) - 1
            ark, row = arks[number], position - starts[number]
            nearest[ark.names[row]] = ark.vectors[row]
        return nearest

    def put(self, name: str, entry: Entry) -> None:
        arks = list(self)
        holding = [ark for ark in arks if name in ark.rows]
        with_room = [ark for ark in arks if len(ark.names) < SPEAKERS_IN_AN_ARK]
        ark = next(iter(holding + with_room), None)
        unused_paths = (path for path in map(self._path, range(len(arks) + 1)) if not path.exists())
        path = ark.path if ark else next(unused_paths)
        entries = (ark.entries() if ark else {}) | {name: entry}
        _write_vectors(path, entries)
        _write_sums(path, entries)

    def remove(self, name: str) -> bool:
        """Whether the speaker was there."""
        ark = self.holding(name)
        if ark is None:
            return False
        entries = {other: entry for other, entry in ark.entries().items() if other != name}
        _write_sums(ark.path, entries)  # first, so that a kill never leaves the name where no search would find it
        _write_vectors(ark.path, entries)
        return True
