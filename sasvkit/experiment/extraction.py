"""Embeddings of a set's utterances: from the store where they are current, else from the audio."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from sasvkit.base.console import progress
from sasvkit.base.errors import AudioError, SasvkitError, first_few
from sasvkit.base.parallel import WHOLE, Shard, prefetch, reading_threads
from sasvkit.base.storage import locked
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.stored_lists import imported_vectors
from sasvkit.experiment.embedding_store import PRECISIONS, Embeddings, EmbeddingStore
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.kaldi.datadir import DataDir

if TYPE_CHECKING:
    from sasvkit.models.inference import NetworkRunner

PART_SECONDS = 60  # the most work that a kill can lose
COMPILE_FROM_UTTERANCES = 20_000  # on a GPU; fewer would not repay the compilation
Found = tuple[Embeddings, np.ndarray]  # a store's content, and the row in it of each utterance asked for


class Extractor:
    """Imports torch and loads the models only if something is missing, and then once for all sets."""

    def __init__(self, experiment: Experiment, branches: Sequence[StoredBranch], options: ModelOptions) -> None:
        if options.precision not in ("auto", *PRECISIONS):
            raise SasvkitError(f"unknown precision '{options.precision}'; use auto, {', '.join(PRECISIONS)}.")
        self.experiment, self.branches, self.options = experiment, branches, options
        self.hearing = [branch for branch in branches if branch.hears_audio]
        self._embedders: list[NetworkRunner] = []

    def _load(self, utterances: int) -> list["NetworkRunner"]:
        if not self._embedders:
            from sasvkit.branches.trained_loading import load_embedders
            from sasvkit.models.runtime import Runtime

            options = self.options
            by_size: str | bool = "auto" if utterances >= COMPILE_FROM_UTTERANCES else False
            runtime = Runtime.choose(
                options.device, options.precision, by_size if options.compile is None else options.compile
            )
            self._embedders = load_embedders(self.hearing, runtime, options.backbone)
        return self._embedders

    def _look_up(self, store: EmbeddingStore, ids: pa.Array, signatures: np.ndarray) -> Found:
        embeddings = store.read()
        return embeddings, embeddings.rows_for(ids, signatures, self.options.precision)

    def _compute(
        self,
        embedder: "NetworkRunner",
        stores: dict[str, EmbeddingStore],
        data: DataDir,
        rows: np.ndarray,
        marks: np.ndarray,
    ) -> None:
        """Embed `rows`, whose signatures are `marks`. Unusable audio is refused last, so that no work is lost."""
        from sasvkit.audio.signals import Signals

        signals = Signals(data, rows, embedder.windowing.waveform)
        faults: list[str] = []
        heard: list[int] = []

        def read(number: int) -> tuple[int, np.ndarray] | None:
            try:
                return number, signals(rows[number])
            except AudioError as error:
                faults.append(str(error))
                return None

        def part(first: tuple[int, np.ndarray]) -> Iterator[np.ndarray]:
            deadline = time.monotonic() + PART_SECONDS
            entry: tuple[int, np.ndarray] | None = first
            while entry:
                heard.append(entry[0])
                yield entry[1]
                advance()
                entry = next(pending, None) if time.monotonic() < deadline else None

        pending = filter(None, prefetch(read, range(len(rows)), reading_threads()))
        with progress(f"Extracting {', '.join(stores)} on {data.path}", len(rows)) as advance:
            for first in pending:
                heard.clear()
                for name, windows in embedder(part(first), stores).items():
                    outputs = windows.pooled()
                    ids = data.ids.take(rows[heard])
                    if len(bad := np.flatnonzero(~np.isfinite(outputs.embeddings.sum(1) + outputs.scores))):
                        names = first_few(ids.take(bad[:4]).to_pylist())
                        raise SasvkitError(f"{name} gives NaN for {len(bad)} utterances ({names}); train it again.")
                    precisions = np.full(len(ids), PRECISIONS.index(embedder.runtime.precision), np.uint8)
                    with locked(stores[name].folder):
                        stores[name].add(Embeddings(ids, outputs.embeddings, outputs.scores, marks[heard], precisions))
        signals.report()
        if faults:
            others = f" {len(faults) - 1} more are unusable; `sasvkit validate-data --decode` lists them."
            raise AudioError(min(faults) + others * (len(faults) > 1))

    def ensure(self, data: DataDir, rows: np.ndarray, shard: Shard = WHOLE) -> dict[str, Found] | None:
        """Each listening branch's embeddings of the distinct `rows`; None while other shards still have work to do."""
        if not self.hearing:
            return {}
        ids, signatures = data.ids.take(rows), data.require_audio(rows)
        name = self.experiment.name_for(data.path)
        stores = {branch.name: EmbeddingStore(branch.folder / name, branch.digest) for branch in self.hearing}
        own = np.arange(len(rows))[shard.share]
        found: dict[str, Found] = {}
        with locked(self.experiment.root, f"extract-{name}-{'-'.join(stores)[:100]}-{shard.name}"):
            for key, store in stores.items():
                with locked(store.folder):
                    found[key] = self._look_up(store, ids, signatures)
                    if (found[key][1] >= 0).all():
                        store.settle(*found[key], data.ids)
            incomplete = [key for key in stores if (found[key][1] < 0).any()]
            missing = {key: found.pop(key)[1][own] < 0 for key in incomplete}
            missing = {key: lacks for key, lacks in missing.items() if lacks.any()}
            for embedder in self._load(max(int(lacks.sum()) for lacks in missing.values())) if missing else []:
                if due := {key: stores[key] for key in embedder.branches if key in missing}:
                    todo = own[np.any([missing[key] for key in due], axis=0)]
                    self._compute(embedder, due, data, rows[todo], signatures[todo])
        for key in incomplete:
            with locked(stores[key].folder):
                embeddings, places = self._look_up(stores[key], ids, signatures)
                if (places >= 0).all():
                    stores[key].settle(embeddings, places, data.ids)
                    found[key] = embeddings, places
        return found if len(found) == len(stores) else None

    def vectors(self, data: DataDir, rows: np.ndarray) -> list[np.ndarray]:
        """Every branch's embeddings (len(rows), E), imported branches' too."""
        found = self.ensure(data, rows)
        assert found is not None
        tables = {name: (embeddings.vectors, places) for name, (embeddings, places) in found.items()}
        pairs = (tables.get(branch.name) or imported_vectors(branch, data.ids.take(rows)) for branch in self.branches)
        return [vectors[places] for vectors, places in pairs]
