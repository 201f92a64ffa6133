"""The phases of a branch that hears audio: the head's warm-up on cached layers, then all weights together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sasvkit.audio.signals import Signals
from sasvkit.base.console import log, progress
from sasvkit.base.errors import SasvkitError
from sasvkit.base.meter import timed
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.base.records import Origin
from sasvkit.kaldi.datadir import DataDir
from sasvkit.models.backbone import Backbone
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.pooling import Embedded
from sasvkit.training.dev_set import DevResult, DevSet, Validation
from sasvkit.training.examples import AudioExamples
from sasvkit.training.layer_cache import LayerCache
from sasvkit.training.phase import Phase, PhaseBuilder
from sasvkit.training.prompted_layers import prompted_layers
from sasvkit.training.ranks import Ranks
from sasvkit.training.skipping import Skipped
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.warmup import CachedExamples, cached_layers, cached_outputs, rows_that_fit
from sasvkit.training.weighted_sets import WeightedSet

# Rows of one dev set → the network's outputs for them.
Embedder = Callable[[np.ndarray], Embedded]


@dataclass
class AudioPhases:
    network: BranchNetwork
    backbone: Backbone | None
    runtime: Runtime
    train: TrainingSet
    dev_sets: dict[WeightedSet, DevSet]
    ranks: Ranks
    skipped: Skipped
    cache_root: Path
    origin: Origin | None

    def builders(self) -> list[PhaseBuilder]:
        training = self.network.config.training
        builders: list[PhaseBuilder] = []
        if training.warmup.epochs:
            builders.append(self._warmup_phase)
        if training.epochs:
            builders.append(self._main_phase)
        return builders

    def _validate(self, dev: DevSet, embed: Embedder) -> DevResult:
        """Each rank embeds its share of the dev rows and leaves zeros for the rest, so the sum has them all."""
        share = self.ranks.shard.share
        own_rows = dev.rows[share]
        table = np.zeros((len(dev.rows), self.network.head.size + 1), np.float32)
        if len(own_rows):
            own = embed(own_rows)
            table[share] = np.column_stack([own.embeddings, own.scores])
        table = self.ranks.total(torch.from_numpy(table)).cpu().numpy()
        return dev.measure(Embedded(embeddings=table[:, :-1], scores=table[:, -1]))

    def _validate_all(self, embedders: dict[WeightedSet, Embedder]) -> Validation:
        return Validation.of({source: self._validate(dev, embedders[source]) for source, dev in self.dev_sets.items()})

    def _fill(
        self, cache: LayerCache, source: WeightedSet, data: DataDir, rows: np.ndarray, speed: float = 1.0
    ) -> dict[int, Path]:
        """The cache entry of each usable row of `data`, the set or its copies, once all ranks have made theirs."""
        paths, unusable = cache.fill(data, rows, self.ranks.shard, speed)
        unusable = self.ranks.union(unusable)
        self.skipped.add(source.prefixed(unusable))
        return {row: path for row, path in paths.items() if data[row].id not in unusable}

    def _cached_examples(self, cache: LayerCache) -> CachedExamples:
        """As much of the training set as fits in the cache beside the dev set."""
        training = self.network.config.training
        dev_entries = sum(len(dev.rows) for dev in self.dev_sets.values())
        capacity = int(training.warmup.cache_gb * 1e9 / cache.entry_bytes)
        rows = rows_that_fit(self.train, capacity - dev_entries, training.seed)
        if len(rows) < min(training.warmup.batch_size, len(self.train.rows)):
            raise SasvkitError(
                f"the warm-up cache has room for {capacity} utterances, and dev alone needs {dev_entries}; "
                "raise training.warmup.cache_gb or lower training.dev_limit."
            )
        versions = [version for row in rows for version in self.train.versions(row)]
        gigabytes = (len(versions) + dev_entries) * cache.entry_bytes / 1e9
        log(f"Warm-up on {len(rows)} of {len(self.train.rows)} utterances: {gigabytes:.1f} GB in {cache.folder}")
        paths = []
        for place, folder in enumerate(self.train.folders):
            folder_rows = np.array([version.row for version in versions if version.folder == place], int)
            paths.append(self._fill(cache, folder.source, folder.data, folder_rows, folder.speed))
        return CachedExamples(self.train, rows, paths, training.warmup.crop)

    def _cached_embedder(self, cache: LayerCache, source: WeightedSet) -> Embedder:
        paths = self._fill(cache, source, source.data, self.dev_sets[source].rows)
        return lambda rows: cached_outputs(self.network, cache, [paths[row] for row in rows])

    def _open_cache(self) -> LayerCache:
        """Inherited prompts and tuned weights stay fixed in the warm-up, so the head hears what it was trained on."""
        assert self.backbone is not None  # the config allows no warm-up without one
        origin = self.origin
        variant = origin.digest if origin and (origin.has_prompts or origin.tuned_from is not None) else ""
        prompted = self.network if origin and origin.has_prompts else None
        return LayerCache(self.cache_root, self.backbone, self.network.windowing, self.runtime, variant, prompted)

    def _warmup_phase(self) -> Phase:
        cache = self._open_cache()
        examples = self._cached_examples(cache)
        embedders = {source: self._cached_embedder(cache, source) for source in self.dev_sets}
        warmup = self.network.config.training.warmup
        return Phase(
            name="warm-up",
            examples=examples,
            layers=partial(cached_layers, device=self.runtime.device),
            validate=partial(self._validate_all, embedders),
            epochs=warmup.epochs,
            batch_size=warmup.batch_size,
            ramp=warmup.ramp,
            lr=warmup.lr,
            weight_decay=self.network.config.training.warmup_decay,
        )

    def _audio_embedder(self, dev: DevSet) -> Embedder:
        windowing = self.network.windowing
        signals = Signals(dev.data, dev.rows, windowing.waveform, windowing.max_pause)

        def read_dev(rows: np.ndarray, advance: Callable[[], None]) -> Iterator[np.ndarray]:
            for signal in prefetch(signals, rows, reading_threads()):
                advance()
                yield signal

        def embed_dev(rows: np.ndarray) -> Embedded:
            runner = NetworkRunner({"trained": self.network}, self.backbone, self.runtime)  # with the latest prompts
            with progress(f"Validating on {dev.data.path}", len(rows)) as advance, timed("validating", len(rows)):
                return runner(read_dev(rows, advance))["trained"].pooled()

        return embed_dev

    def _unfrozen_weights(self) -> list[nn.Parameter]:
        first_stage = self.network.first_trained_stage
        if self.backbone is None or first_stage is None:
            return []
        return list(self.backbone.stage_weights(first_stage).values())

    def _main_phase(self) -> Phase:
        embedders = {source: self._audio_embedder(dev) for source, dev in self.dev_sets.items()}
        training = self.network.config.training
        return Phase(
            name="training",
            examples=AudioExamples(self.train, self.network.windowing),
            layers=prompted_layers(self.network, self.backbone, self.runtime),
            validate=partial(self._validate_all, embedders),
            epochs=training.epochs,
            batch_size=training.batch_size,
            accumulation=training.accumulation,
            ramp=training.ramp,
            lr=training.lr,
            weight_decay=training.weight_decay,
            prompt_lr=training.prompt_lr or training.lr,
            backbone_weights=self._unfrozen_weights(),
            epoch_size=training.epoch_size,
        )
