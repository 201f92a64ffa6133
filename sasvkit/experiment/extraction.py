"""Embeddings of a set's utterances: from the store where they are current, else from the audio."""

import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.allocator import keep_freed_memory
from sasvkit.base.console import progress
from sasvkit.base.errors import AudioError
from sasvkit.base.meter import timed
from sasvkit.base.parallel import WHOLE, Shard, prefetch, reading_threads
from sasvkit.base.storage import locked
from sasvkit.branches.interface import AudioBranch, Branch, Embedder, EmbeddingTable, audio_branches
from sasvkit.branches.loading import LoadedBranches, embed
from sasvkit.branches.options import PRECISIONS, ModelOptions
from sasvkit.experiment.embedding_store import EmbeddingStore, StoredEmbeddings
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.locating import AudioSource
from sasvkit.kaldi.datadir import DataDir

PART_SECONDS = 60  # the most work that a kill can lose
COMPILE_FROM_UTTERANCES = 20_000  # on a GPU; fewer would not repay the compilation


@dataclass
class _Request:
    """Distinct rows of a set, with their audio's signatures."""

    data: DataDir
    rows: np.ndarray
    signatures: np.ndarray

    @property
    def ids(self) -> pa.Array:
        return self.data.ids.take(self.rows)

    def take(self, positions: np.ndarray | list[int]) -> _Request:
        return _Request(self.data, self.rows[positions], self.signatures[positions])


class _PartReader:
    """Reads a request's audio ahead of the model, and hands it out in parts that take about PART_SECONDS each."""

    def __init__(self, request: _Request, embedder: Embedder) -> None:
        from sasvkit.audio.signals import Signals  # the decoder is not imported where all embeddings are stored

        self._rows = request.rows
        self._signals = Signals(request.data, request.rows, not embedder.reads_filterbanks, embedder.max_pause)
        self._faults: list[str] = []
        self._pending = filter(None, prefetch(self._read, range(len(request.rows)), reading_threads()))
        self._next = next(self._pending, None)

    def _read(self, position: int) -> tuple[int, np.ndarray] | None:
        try:
            return position, self._signals(self._rows[position])
        except AudioError as error:
            self._faults.append(str(error))
            return None

    @property
    def has_more(self) -> bool:
        return self._next is not None

    def part(self) -> Iterator[tuple[int, np.ndarray]]:
        """At least one position in the request, each with its signal."""
        deadline = time.monotonic() + PART_SECONDS
        while self._next is not None:
            yield self._next
            self._next = next(self._pending, None)
            if time.monotonic() >= deadline:
                return

    def finish(self) -> None:
        """Unusable audio is refused only now, so that the work on the rest is not lost."""
        self._signals.report()
        if not self._faults:
            return
        message = min(self._faults)
        if len(self._faults) > 1:
            message += f" {len(self._faults) - 1} more are unusable; `sasvkit validate-data --decode` lists them."
        raise AudioError(message)


def _embed_into(stores: dict[str, EmbeddingStore], embedder: Embedder, request: _Request) -> None:
    reader = _PartReader(request, embedder)
    positions: list[int] = []

    def signals() -> Iterator[np.ndarray]:
        for position, signal in reader.part():
            positions.append(position)
            yield signal
            advance()

    names, count = ", ".join(stores), len(request.rows)
    with progress(f"Extracting {names} on {request.data.path}", count) as advance, timed(f"embed with {names}", count):
        while reader.has_more:
            positions.clear()
            outputs = embed(embedder, signals(), list(stores))
            done = request.take(positions)
            precisions = np.full(len(positions), PRECISIONS.index(embedder.precision), np.uint8)
            for name, store in stores.items():
                own = outputs[name].pooled()
                with locked(store.folder):
                    store.add(StoredEmbeddings(done.ids, own.embeddings, own.scores, done.signatures, precisions))
    reader.finish()


@contextmanager
def embeddings_home(experiment: Experiment, temporary: bool) -> Iterator[Experiment]:
    """Where an Extractor keeps embeddings: in the experiment, or in a temporary folder if that must stay as it is."""
    if not temporary:
        yield experiment
        return
    with tempfile.TemporaryDirectory(prefix="sasvkit-") as folder:
        yield Experiment(Path(folder))


class Extractor:
    """Keeps embeddings in `experiment`. It loads a model only if something is missing, and then once for all sets."""

    def __init__(self, experiment: Experiment, branches: Sequence[Branch], options: ModelOptions) -> None:
        self.experiment = experiment
        self.branches = audio_branches(branches)
        self.options = options
        self._models: LoadedBranches | None = None
        for branch in self.branches:
            branch.require_current(options)

    def store(self, branch: AudioBranch, data: DataDir) -> EmbeddingStore:
        folder = self.experiment.root / branch.name / self.experiment.name_for(data.path)
        return EmbeddingStore(folder, branch.digest, branch.keeps_pauses or self.options.keep_pauses)

    def _look_up(self, branch: AudioBranch, request: _Request) -> EmbeddingTable:
        """A row is -1 where the store has no current embedding. Once it has all, its parts are merged."""
        store = self.store(branch, request.data)
        with locked(store.folder):
            stored = store.read()
            precisions = branch.accepted_precisions(self.options.precision)
            rows = stored.rows_for(request.ids, request.signatures, precisions)
            if (rows >= 0).all():
                store.merge(stored, rows, request.data.ids)
        return EmbeddingTable(stored.vectors, stored.scores, rows)

    def _loaded(self, utterances: int) -> LoadedBranches:
        if self._models is None:
            keep_freed_memory()
            options = self.options
            if options.compile is None and utterances >= COMPILE_FROM_UTTERANCES:
                options = replace(options, compile="auto")
            self._models = LoadedBranches(self.branches, options)
        return self._models

    def _embed_missing(self, request: _Request, missing: dict[AudioBranch, np.ndarray]) -> None:
        """`missing` has the positions in the request that each branch lacks."""
        due = {branch.name: branch for branch, positions in missing.items() if len(positions)}
        if not due:
            return
        models = self._loaded(max(map(len, missing.values())))
        for embedder, names in models.embedders(list(due.values())).items():
            positions = np.unique(np.concatenate([missing[due[name]] for name in names]))
            stores = {name: self.store(due[name], request.data) for name in names}
            _embed_into(stores, embedder, request.take(positions))

    def extract(
        self, data: DataDir, rows: np.ndarray, shard: Shard = WHOLE, only: Sequence[Branch] | None = None
    ) -> dict[str, EmbeddingTable] | None:
        """The embeddings of the distinct `rows`, by all branches that hear audio or `only` some.

        It returns None while other shards still have work to do.
        """
        branches = self.branches if only is None else audio_branches(only)
        if not branches:
            return {}
        request = _Request(data, rows, data.require_audio(rows))
        own_share = np.arange(len(rows))[shard.share]
        names = "-".join(branch.name for branch in branches)[:100]
        tables: dict[str, EmbeddingTable] = {}
        missing: dict[AudioBranch, np.ndarray] = {}
        with locked(self.experiment.root, f"extract-{self.experiment.name_for(data.path)}-{names}-{shard.name}"):
            for branch in branches:
                table = self._look_up(branch, request)
                if (table.rows >= 0).all():
                    tables[branch.name] = table
                else:
                    missing[branch] = own_share[table.rows[own_share] < 0]
            self._embed_missing(request, missing)
        for branch in missing:
            tables[branch.name] = self._look_up(branch, request)
        complete = all((table.rows >= 0).all() for table in tables.values())
        return tables if complete else None

    def extract_all(
        self, sources: Sequence[AudioSource], only: Sequence[Branch] | None = None
    ) -> dict[str, EmbeddingTable]:
        """The embeddings of a list whose utterances may lie in several sets."""
        parts = [self.extract(source.data, source.rows, only=only) or {} for source in sources]
        if not parts:
            return {}
        list_order = np.argsort(np.concatenate([source.members for source in sources]))
        return {name: _join([part[name] for part in parts], list_order) for name in parts[0]}

    def vectors(self, branches: Sequence[Branch], data: DataDir, rows: np.ndarray) -> list[np.ndarray]:
        """Each branch's embeddings (len(rows), E)."""
        extracted = self.extract_all([AudioSource.of(data, rows)], only=branches)
        tables = [branch.embeddings(data.ids.take(rows), extracted) for branch in branches]
        return [table.vectors[table.rows] for table in tables]

    def embed_unstored(self, branch: AudioBranch, signals: Iterable[np.ndarray]) -> np.ndarray:
        """The embeddings (N, E) of audio that is in no data directory."""
        [embedder] = self._loaded(0).embedders([branch])
        return embed(embedder, signals, [branch.name])[branch.name].pooled().embeddings


def _join(tables: Sequence[EmbeddingTable], order: np.ndarray) -> EmbeddingTable:
    if len(tables) == 1:  # the usual case needs no copy
        return replace(tables[0], rows=tables[0].rows[order])
    vectors = np.concatenate([table.vectors[table.rows] for table in tables])
    scores = np.concatenate([table.scores[table.rows] for table in tables])
    return EmbeddingTable(vectors, scores, order)
