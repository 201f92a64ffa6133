"""Branches that sasvkit trained: a config, and the weights of prompts, a head and any tuned layers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from sasvkit.base.config import Config, RuntimeConfig
from sasvkit.base.config_file import dump_config, load_saved_config
from sasvkit.base.records import BackboneInfo, EpochResult, RunIdentity, SpeedRecord, Task, TrainedRecord
from sasvkit.base.storage import copy_file, digest, file_digest, write_text
from sasvkit.branches.export_folder import ExportFolder
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import AudioBranch, Branch, Embedder, Summary
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.trust import is_trusted


class TrainedFiles(Branch):
    """What all branches from `train-branch` have in common, whether they read audio or embeddings."""

    FILES: ClassVar[tuple[str, ...]] = ("weights.safetensors", "config.yaml", "loss.safetensors", "speed.json")
    RUNS_IN_TORCH = True

    @cached_property
    def files(self) -> BranchFolder:
        return BranchFolder(self.folder)

    @cached_property
    def record(self) -> TrainedRecord:
        return TrainedRecord.read_header(self.files.weights_path)

    @cached_property
    def config(self) -> Config:
        return load_saved_config(self.files.config_path)

    @property
    def identity(self) -> RunIdentity:
        return self.record.identity

    @property
    def task(self) -> Task:
        return self.record.task

    @cached_property
    def digest(self) -> str:
        weights = file_digest(self.files.weights_path)
        audio = self.config.audio
        parts = [self.task, weights, audio.window, audio.scoring, self.config.model.shared_layers]
        return digest(*parts, "keeps pauses") if audio.keep_pauses else digest(*parts)

    @property
    def own_backbone(self) -> BackboneInfo | None:
        """The backbone as the branch runs it. Each tuned stage has a fingerprint that no other weights have."""
        published, tuned_from = self.record.backbone, self.record.tuned_from
        if published is None or tuned_from is None:
            return published
        tuned = [digest(self.digest, stage) for stage in range(tuned_from, published.depth + 1)]
        return published.model_copy(update={"fingerprints": published.fingerprints[:tuned_from] + tuned})

    def may_be_built(self, allow_code: bool) -> bool:
        """A user's own head runs where that user trained it, and elsewhere only with `allow_code`."""
        return allow_code or "head" not in self.config.own_classes() or is_trusted(self.files.config_path)

    def _history(self) -> list[EpochResult]:
        history, speed = self.record.history, SpeedRecord.read(self.files.speed_path)
        if speed is None or len(speed.clips_per_second) != len(history):
            return history
        pairs = zip(history, speed.clips_per_second)
        return [epoch.model_copy(update={"clips_per_second": clips}) for epoch, clips in pairs]

    @property
    def summary(self) -> Summary:
        record = self.record
        return Summary(
            "finished", record.backbone, record.parameters, record.data, self._history(), record.layer_weights
        )


class TrainedBranch(TrainedFiles, AudioBranch):
    @classmethod
    def load(cls, wanted: Sequence[Self], others: Sequence[Self], options: ModelOptions) -> list[Embedder]:
        embedders: list[Embedder] = []
        if options.precision == "int8":
            from sasvkit.branches.exported import load_exported

            exported = [branch for branch in wanted if not branch.is_untraceable]
            embedders += load_exported(exported, others, options) if exported else []
            wanted, others = [branch for branch in wanted if branch not in exported], []
            options = replace(options, device="cpu", precision="fp32")
        if wanted:
            from sasvkit.branches.networks import load_embedders

            embedders += load_embedders(wanted, others, options)
        return embedders

    @property
    def is_untraceable(self) -> bool:
        """Whether `export` has found so. It then runs in fp32 where int8 is asked for."""
        record = ExportFolder.of(self).manifest(self)
        return record is not None and not record.graphs

    def accepted_precisions(self, asked: str) -> tuple[str, ...]:
        return ("fp32",) if asked == "int8" and self.is_untraceable else super().accepted_precisions(asked)

    @property
    def keeps_pauses(self) -> bool:
        return self.config.audio.keep_pauses

    def copy_to(self, folder: Path) -> None:
        target = BranchFolder(folder)
        without_this_machine = self.config.without_folders().model_copy(update={"runtime": RuntimeConfig()})
        write_text(target.config_path, dump_config(without_this_machine))
        copy_file(self.files.weights_path, target.weights_path)
