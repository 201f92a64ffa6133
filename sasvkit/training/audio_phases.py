"""The phases of a branch that hears audio: the head's warm-up on cached layers, then prompts and head together."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from sasvkit.audio.signals import Signals
from sasvkit.base.console import log, progress
from sasvkit.base.errors import SasvkitError
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.kaldi.datadir import DataDir
from sasvkit.models.backbone import Backbone, UnpromptedPass
from sasvkit.models.front_end import WindowBatch
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.pooling import Embedded
from sasvkit.training.dev_set import DevResult, DevSet
from sasvkit.training.examples import AudioExamples
from sasvkit.training.layer_cache import LayerCache
from sasvkit.training.phase import Phase, PhaseBuilder
from sasvkit.training.ranks import Ranks
from sasvkit.training.skipping import Skipped
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.warmup import CachedExamples, cached_layers, cached_outputs, rows_that_fit


def prompted_layers(
    network: BranchNetwork, backbone: Backbone | None, runtime: Runtime, batch: WindowBatch
) -> Iterable[Tensor]:
    """The backbone's layer outputs (B, T, D) under the network's prompts, with gradients."""
    with torch.autocast(runtime.device.type, enabled=False):
        features = batch.features(runtime.device)
    if backbone is None:
        return [features]
    unprompted = UnpromptedPass(backbone, features)
    prompts = network.prepare_prompts(backbone)
    return network.layer_outputs(unprompted, prompts, save_memory=network.config.runtime.gradient_checkpointing)


@dataclass
class AudioPhases:
    network: BranchNetwork
    backbone: Backbone | None
    runtime: Runtime
    train: TrainingSet
    dev: DevSet
    ranks: Ranks
    skipped: Skipped
    cache_root: Path

    def builders(self) -> list[PhaseBuilder]:
        training = self.network.config.training
        builders: list[PhaseBuilder] = []
        if training.warmup.epochs:
            builders.append(self._warmup_phase)
        if training.epochs:
            builders.append(self._main_phase)
        return builders

    def _validate(self, embed: Callable[[np.ndarray], Embedded]) -> DevResult:
        """Each rank embeds its share of the dev rows and leaves zeros for the rest, so the sum has them all."""
        share = self.ranks.shard.share
        own_rows = self.dev.rows[share]
        table = np.zeros((len(self.dev.rows), self.network.head.size + 1), np.float32)
        if len(own_rows):
            own = embed(own_rows)
            table[share] = np.column_stack([own.embeddings, own.scores])
        table = self.ranks.total(torch.from_numpy(table)).cpu().numpy()
        return self.dev.measure(Embedded(embeddings=table[:, :-1], scores=table[:, -1]))

    def _fill(self, cache: LayerCache, data: DataDir, rows: np.ndarray) -> dict[int, Path]:
        """The cache entry of each usable row, once all ranks have made theirs."""
        paths, unusable = cache.fill(data, rows, self.ranks.shard)
        unusable = self.ranks.union(unusable)
        self.skipped.add(unusable)
        return {row: path for row, path in paths.items() if data[row].id not in unusable}

    def _cached_examples(self, cache: LayerCache) -> CachedExamples:
        """As much of the training set as fits in the cache beside the dev set."""
        training = self.network.config.training
        capacity = int(training.warmup.cache_gb * 1e9 / cache.entry_bytes)
        rows = rows_that_fit(self.train, capacity - len(self.dev.rows), training.seed)
        if len(rows) < min(training.warmup.batch_size, len(self.train.rows)):
            raise SasvkitError(
                f"the warm-up cache has room for {capacity} utterances, and dev alone needs {len(self.dev.rows)}; "
                "raise training.warmup.cache_gb or lower training.dev_limit."
            )
        versions = [version for row in rows for version in self.train.versions(row)]
        gigabytes = (len(versions) + len(self.dev.rows)) * cache.entry_bytes / 1e9
        log(f"Warm-up on {len(rows)} of {len(self.train.rows)} utterances: {gigabytes:.1f} GB in {cache.folder}")
        paths = []
        for folder, data in enumerate(self.train.folders):
            folder_rows = np.array([version.row for version in versions if version.folder == folder], int)
            paths.append(self._fill(cache, data, folder_rows))
        return CachedExamples(self.train, rows, paths, training.warmup.crop)

    def _warmup_phase(self) -> Phase:
        assert self.backbone is not None  # the config allows no warm-up without one
        cache = LayerCache(self.cache_root, self.backbone, self.network.windowing, self.runtime)
        examples = self._cached_examples(cache)
        dev_paths = self._fill(cache, self.dev.data, self.dev.rows)

        def embed_dev(rows: np.ndarray) -> Embedded:
            return cached_outputs(self.network, cache, [dev_paths[row] for row in rows])

        warmup = self.network.config.training.warmup
        return Phase(
            name="warm-up",
            examples=examples,
            layers=partial(cached_layers, device=self.runtime.device),
            validate=partial(self._validate, embed_dev),
            epochs=warmup.epochs,
            batch_size=warmup.batch_size,
            ramp=warmup.ramp,
            lr=warmup.lr,
        )

    def _main_phase(self) -> Phase:
        windowing = self.network.windowing
        signals = Signals(self.dev.data, self.dev.rows, windowing.waveform, windowing.max_pause)

        def read_dev(rows: np.ndarray, advance: Callable[[], None]) -> Iterator[np.ndarray]:
            for signal in prefetch(signals, rows, reading_threads()):
                advance()
                yield signal

        def embed_dev(rows: np.ndarray) -> Embedded:
            runner = NetworkRunner({"trained": self.network}, self.backbone, self.runtime)  # with the latest prompts
            with progress(f"Validating on {self.dev.data.path}", len(rows)) as advance:
                return runner(read_dev(rows, advance))["trained"].pooled()

        training = self.network.config.training
        return Phase(
            name="training",
            examples=AudioExamples(self.train, self.network.windowing),
            layers=partial(prompted_layers, self.network, self.backbone, self.runtime),
            validate=partial(self._validate, embed_dev),
            epochs=training.epochs,
            batch_size=training.batch_size,
            ramp=training.ramp,
            lr=training.lr,
            prompt_lr=training.prompt_lr or training.lr,
            epoch_size=training.epoch_size,
        )
