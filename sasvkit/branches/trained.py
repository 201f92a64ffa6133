"""Branches that sasvkit trained: a config, and the weights of prompts and a head."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

from sasvkit.base.config import Config, RuntimeConfig
from sasvkit.base.config_file import dump_config, load_saved_config
from sasvkit.base.records import RunIdentity, Task, TrainedRecord
from sasvkit.base.storage import copy_file, digest, file_digest, write_text
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import AudioBranch, Branch, Embedder, Summary
from sasvkit.branches.options import ModelOptions


class TrainedFiles(Branch):
    """What all branches from `train-branch` have in common, whether they read audio or embeddings."""

    FILES: ClassVar[tuple[str, ...]] = ("weights.safetensors", "config.yaml")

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
    def summary(self) -> Summary:
        record = self.record
        return Summary(
            "finished", record.backbone, record.parameters, record.data, record.history, record.layer_weights
        )


class TrainedBranch(TrainedFiles, AudioBranch):
    @classmethod
    def load(cls, wanted: Sequence[Self], others: Sequence[Self], options: ModelOptions) -> list[Embedder]:
        from sasvkit.branches.networks import load_embedders

        return load_embedders(wanted, others, options)

    @property
    def keeps_pauses(self) -> bool:
        return self.config.audio.keep_pauses

    def copy_to(self, folder: Path) -> None:
        target = BranchFolder(folder)
        without_this_machine = self.config.model_copy(update={"runtime": RuntimeConfig()})
        write_text(target.config_path, dump_config(without_this_machine))
        copy_file(self.files.weights_path, target.weights_path)
