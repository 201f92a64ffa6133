"""The phases of a branch that hears audio: warm-up on cached layers, then prompts and head together."""

from collections.abc import Callable, Iterable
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
from sasvkit.models.backbone import Backbone, Trunk
from sasvkit.models.front_end import WindowBatch
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.pooling import Embedded
from sasvkit.training.batches import AudioExamples
from sasvkit.training.dev_set import DevSet
from sasvkit.training.layer_cache import CachedExamples, LayerCache, cached_layers, cached_outputs, subset
from sasvkit.training.loop import Phase
from sasvkit.training.ranks import Ranks
from sasvkit.training.skipping import Skipped
from sasvkit.training.training_set import TrainingSet


def prompted_layers(
    branch: BranchNetwork, backbone: Backbone | None, runtime: Runtime, batch: WindowBatch
) -> Iterable[Tensor]:
    with torch.autocast(runtime.device.type, enabled=False):
        features = batch.features(runtime.device)
    if backbone is None:
        return [features]
    save_memory = branch.config.runtime.gradient_checkpointing
    return branch.layers(Trunk(backbone, features), branch.prepare_prompts(backbone), save_memory)


@dataclass
class AudioPhases:
    branch: BranchNetwork
    backbone: Backbone | None
    runtime: Runtime
    train: TrainingSet
    dev: DevSet
    ranks: Ranks
    skipped: Skipped
    cache_root: Path

    def due(self) -> list[Callable[[], Phase]]:
        training = self.branch.config.training
        return [
            build for build, epochs in [(self.warmup, training.warmup.epochs), (self.main, training.epochs)] if epochs
        ]

    def _embedder(self) -> NetworkRunner:
        return NetworkRunner({"": self.branch}, self.backbone, self.runtime)

    def _validate(self, outputs: Callable[[np.ndarray], Embedded]) -> tuple[float, float]:
        """Each rank hears its share of the dev utterances."""
        share = self.ranks.shard.share
        table = np.zeros((len(self.dev.rows), self.branch.head.size + 1), np.float32)
        if len(rows := self.dev.rows[share]):
            own = outputs(rows)
            table[share] = np.column_stack([own.embeddings, own.scores])
        table = self.ranks.total(torch.from_numpy(table)).cpu().numpy()
        return self.dev.measure(table[:, :-1], table[:, -1])

    def _cached(self, cache: LayerCache, data: DataDir, rows: np.ndarray) -> dict[int, Path]:
        paths, unusable = cache.fill(data, rows, self.ranks.shard)
        unusable = self.ranks.union(unusable)
        self.skipped.add(unusable)
        return {row: path for row, path in paths.items() if data[row].id not in unusable}

    def warmup(self) -> Phase:
        training = self.branch.config.training
        settings, cache = training.warmup, LayerCache(self.cache_root, self._embedder())
        entries = int(settings.cache_gb * 1e9 / cache.entry_bytes)
        rows = subset(self.train, entries - len(self.dev.rows), training.seed)
        if len(rows) < min(settings.batch_size, len(self.train.rows)):
            raise SasvkitError(
                f"the warm-up cache has room for {entries} utterances, and dev alone needs {len(self.dev.rows)}; "
                "raise training.warmup.cache_gb or lower training.dev_limit."
            )
        versions = np.array([version for row in rows for version in self.train.versions(row)])
        size = (len(versions) + len(self.dev.rows)) * cache.entry_bytes
        log(f"Warm-up on {len(rows)} of {len(self.train.rows)} utterances: {size / 1e9:.1f} GB in {cache.folder}")
        folders = enumerate(self.train.folders)
        paths = [self._cached(cache, data, versions[versions[:, 0] == number, 1]) for number, data in folders]
        dev_outputs = cached_outputs(self.branch, cache, self._cached(cache, self.dev.data, self.dev.rows))
        return Phase(
            "warm-up",
            CachedExamples(self.train, rows, paths, settings.crop),
            partial(cached_layers, device=self.runtime.device),
            partial(self._validate, dev_outputs),
            settings.epochs,
            settings.batch_size,
            settings.ramp,
            settings.lr,
        )

    def main(self) -> Phase:
        training = self.branch.config.training
        signals = Signals(self.dev.data, self.dev.rows, self.branch.windowing.waveform)

        def dev_outputs(rows: np.ndarray) -> Embedded:
            with progress(f"Validating on {self.dev.data.path}", len(rows)) as advance:
                heard = prefetch(signals, rows, reading_threads())
                return self._embedder()(advance() or signal for signal in heard)[""].pooled()

        return Phase(
            "training",
            AudioExamples(self.train, self.branch.windowing),
            partial(prompted_layers, self.branch, self.backbone, self.runtime),
            partial(self._validate, dev_outputs),
            training.epochs,
            training.batch_size,
            training.ramp,
            training.lr,
            training.prompt_lr or training.lr,
            training.epoch_size,
        )
