"""What all pretrained branches share: a record, a copy of the model's files, and checks that they are unchanged."""

import shutil
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from sasvkit.audio.windows import Windowing
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import FileState, ImportRequest, PretrainedRecord, Task
from sasvkit.base.storage import digest, file_digest, replacing
from sasvkit.branches.export_folder import ExportFolder
from sasvkit.branches.graphs import Graph
from sasvkit.branches.interface import AudioBranch, Embedder, ModelSummary, Summary
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.sources import ModelSource
from sasvkit.branches.pretrained.windowed import ExportedModel, WindowEmbedder, WindowModel

RECORD = "pretrained.json"
MODEL_FOLDER = "pretrained.files"  # the dot keeps it apart from the names of sets
RATE = 16_000
CM_WINDOW = 64_600  # a CM hears about four seconds at a time, so that genuine speech cannot hide a spoof
# These models have learnt from whole recordings, and those of ASVspoof 2019 begin with up to two seconds of silence.
LONG_PAUSE = 2 * RATE


@dataclass
class Inspection:
    """What a kind finds out about a source. `files` are names within `folder`."""

    task: Task
    window: int
    folder: Path | None = None
    files: list[str] = field(default_factory=list)
    frontend: str | None = None
    genuine_class: int | None = None


def file_state(path: Path) -> FileState:
    status = path.stat()
    return FileState(digest=file_digest(path) or "", size=status.st_size, time=status.st_mtime_ns)


def _differs(path: Path, state: FileState) -> bool:
    """The file is read only if its size is the same and its time is not."""
    status = path.stat()
    if status.st_size != state.size:
        return True
    return status.st_mtime_ns != state.time and file_digest(path) != state.digest


def _copy_with_time(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copy2(source, temporary)
        temporary.chmod(0o644)  # the hub's cache may be read-only


def probe_signal(seconds: float) -> np.ndarray:
    """A fixed buzz (S,) with the pitch and the rhythm of speech, for trying a model out."""
    time = np.arange(round(seconds * RATE)) / RATE
    phase = 2 * np.pi * (120 * time + 3 * np.sin(2 * np.pi * time))
    buzz = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 41))
    syllables = 1.1 + np.sin(2 * np.pi * 4 * time)
    noise = np.random.default_rng(0).standard_normal(len(time))
    return (0.05 * buzz * syllables + 0.003 * noise).astype(np.float32)


class PretrainedBranch(AudioBranch):
    """A kind says which sources it takes, inspects one, and loads the model."""

    FILES = (RECORD, MODEL_FOLDER)
    KIND: ClassVar[str]
    COPIES_FILES: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def takes(cls, source: ModelSource) -> bool: ...

    @classmethod
    @abstractmethod
    def inspect(cls, source: ModelSource, request: ImportRequest, task: Task | None) -> Inspection:
        """`task` is the one that the user has named, if any."""

    @abstractmethod
    def load_model(self, options: ModelOptions) -> WindowModel: ...

    @classmethod
    def is_in(cls, folder: Path) -> bool:
        return super().is_in(folder) and PretrainedRecord.require(folder / RECORD).kind == cls.KIND

    @classmethod
    def create(cls, folder: Path, source: ModelSource, request: ImportRequest, task: Task | None) -> Self:
        """Write the branch into an empty folder."""
        found = cls.inspect(source, request, task)
        if task not in (None, found.task):
            what = "a countermeasure" if found.task == "cm" else "a speaker model"
            raise SasvkitError(f"{source.name} is {what}, so it cannot serve the task {task}; use task {found.task}.")
        if request.frontend and not found.frontend:
            raise SasvkitError(f"{source.name} has its own front end; leave out --frontend.")
        if request.genuine_label and found.genuine_class is None:
            raise SasvkitError(f"{source.name} has no labelled classes; leave out --genuine-label.")
        files = {}
        for name in found.files:
            original = (found.folder or Path()) / name
            files[name] = file_state(original)
            if cls.COPIES_FILES:
                _copy_with_time(original, folder / MODEL_FOLDER / name)
        PretrainedRecord(
            kind=cls.KIND,
            task=found.task,
            request=request,
            source=source.name,
            revision=source.revision,
            origin=str(found.folder) if found.folder and not source.repository else None,
            files=files,
            window=request.window or found.window,
            frontend=found.frontend,
            genuine_class=found.genuine_class,
        ).write(folder / RECORD)
        return cls(folder)

    def try_out(self, options: ModelOptions) -> None:
        """Refuse a model that fails on audio of two lengths, before it replaces anything."""
        embedder = self._embedder(replace(options, keep_pauses=True))
        outputs = embedder([probe_signal(1.3), probe_signal(2.5)], [self.name])[self.name]
        if not np.isfinite(outputs.embeddings.sum() + outputs.scores.sum()) or not outputs.embeddings.any():
            raise SasvkitError(f"{self.record.source} gives NaN or only zeros; check that it is the right model.")

    def adopt(self) -> None:
        """Called once the user has imported the branch into its place."""

    @cached_property
    def record(self) -> PretrainedRecord:
        return PretrainedRecord.require(self.folder / RECORD)

    @property
    def model_folder(self) -> Path:
        return self.folder / MODEL_FOLDER

    @property
    def model_path(self) -> Path:
        """The model's first file."""
        return self.model_folder / min(self.record.files, key=lambda name: not self.record.source.endswith(name))

    @property
    def task(self) -> Task:
        return self.record.task

    @property
    def keeps_pauses(self) -> bool:
        return self.record.request.keep_pauses

    def _embedder(self, options: ModelOptions) -> WindowEmbedder:
        windowing = Windowing(
            self.record.window,
            waveform=True,
            first_only=self.record.request.first_only,
            max_pause=None if self.keeps_pauses or options.keep_pauses else LONG_PAUSE,
            joins_stretches=self.task == "asv",
        )
        return WindowEmbedder(self.name, self._exported_model(options) or self.load_model(options), windowing)

    def _exported_model(self, options: ModelOptions) -> WindowModel | None:
        folder = ExportFolder.of(self)
        record = folder.manifest(self) if options.precision == "int8" else None
        if record is None or not record.graphs:
            return None
        return ExportedModel(Graph(folder.path / record.graphs[0]), record.shortest)

    @cached_property
    def changed_file(self) -> Path | None:
        """A file of the model that is not as it was imported. The original may be deleted, but not the copy."""
        for name, state in self.record.files.items():
            copy = self.model_folder / name
            if self.COPIES_FILES and (not copy.is_file() or _differs(copy, state)):
                return copy
            original = Path(self.record.origin, name) if self.record.origin else None
            if original and original.is_file() and _differs(original, state):
                return original
        return None

    @property
    def fingerprint(self) -> str:
        """It tells models apart, whatever their files are called."""
        return digest(sorted(state.digest for state in self.record.files.values()), self.record.probe)

    @cached_property
    def digest(self) -> str:
        record = self.record
        settings = [record.window, record.request.first_only, self.keeps_pauses, record.frontend, record.genuine_class]
        return digest(record.kind, record.task, self.fingerprint, settings, self.changed_file is not None)

    @property
    def summary(self) -> Summary:
        model = ModelSummary(self.KIND, self.record.source, self.record.revision, self.fingerprint)
        state = f"stale: {self.changed_file} has changed" if self.changed_file else "pretrained"
        return Summary(state, model=model)

    @property
    def _import_again(self) -> str:
        return f"import it again with `sasvkit import-branch --branch {self.name} --model SOURCE --overwrite`"

    def require_current(self, options: ModelOptions) -> None:
        if self.changed_file:
            raise SasvkitError(
                f"{self.changed_file} has changed since the branch {self.folder} was made of it; "
                f"restore the file, or {self._import_again}."
            )

    @classmethod
    def load(cls, wanted: Sequence[Self], others: Sequence[Self], options: ModelOptions) -> list[Embedder]:
        embedders: list[Embedder] = []
        for branch in wanted:
            branch.require_current(options)
            embedders.append(branch._embedder(options))
        return embedders

    def accepted_precisions(self, asked: str) -> tuple[str, ...]:
        return ("fp32",)  # a model from elsewhere runs as its authors run it

    def copy_to(self, folder: Path) -> None:
        PretrainedBranch.require_current(self, ModelOptions())
        for name in self.record.files if self.COPIES_FILES else []:
            _copy_with_time(self.model_folder / name, folder / MODEL_FOLDER / name)
        record = self.record.model_copy(deep=True)
        if record.origin:  # a path on this machine is nobody else's business
            record.origin = None
            record.source = record.request.model = Path(record.source).name
        record.write(folder / RECORD)
