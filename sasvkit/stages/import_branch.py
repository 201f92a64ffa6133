"""`import-branch`: makes a branch of a pretrained model, or of what another system has produced."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.config import Config
from sasvkit.base.config_file import Settings
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import ImportRequest, Task
from sasvkit.base.storage import locked
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.kinds import KINDS, open_branch, remove_branch
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.base import PretrainedBranch
from sasvkit.branches.pretrained.sources import absolute_source, find_source, split_function
from sasvkit.branches.stored_lists import StoredLists
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.settings import StoredSettings
from sasvkit.stages.system_settings import TASKS, task_of


@dataclass(frozen=True)
class ImportOptions:
    """The options of the command. Without `model`, the config names it, or else the experiment's settings."""

    task: str | None = None
    model: str | None = None
    revision: str | None = None
    frontend: str | None = None
    genuine_label: str | None = None
    config: Path | None = None
    assignments: Sequence[str] = ()
    overwrite: bool = False
    allow_code: bool = False


def _refuse_existing(folder: BranchFolder, overwrite: bool) -> None:
    if (open_branch(folder.path) or folder.training_began) and not overwrite:
        raise SasvkitError(f"{folder.path} exists; use another name, or add --overwrite.")


@contextmanager
def _replacing_branch(folder: BranchFolder, overwrite: bool) -> Iterator[None]:
    """Hold the folder, emptied of any earlier branch."""
    with locked(folder.path, wait=False):
        _refuse_existing(folder, overwrite)
        remove_branch(folder.path)
        folder.checkpoint_path.unlink(missing_ok=True)
        folder.speakers_path.unlink(missing_ok=True)
        yield


def import_lists(
    folder: BranchFolder, task: Task, arks: Sequence[Path], lists: Sequence[Path], columns: str | None, overwrite: bool
) -> None:
    stored = StoredLists.read(task, arks, lists, columns)
    with _replacing_branch(folder, overwrite):
        stored.write(folder.path)


def request_of(config: Config) -> ImportRequest | None:
    """None if the config names no pretrained model."""
    if config.pretrained.model is None:
        return None
    request = ImportRequest(**config.pretrained.model_dump())
    request.first_only = config.audio.scoring == "first"
    request.keep_pauses = config.audio.keep_pauses
    request.model = absolute_source(request.model)
    return request


def _request(experiment: Experiment, task: Task | None, options: ImportOptions) -> ImportRequest:
    if options.config:
        settings = Settings.read(options.config)
    else:
        settings = (None if options.model else StoredSettings(experiment.root).read()) or Settings()
    if options.model:
        settings = settings.with_layer({"pretrained": {"model": options.model}})
    config = settings.with_assignments(options.assignments).config(task or "asv")
    pretrained = config.pretrained
    pretrained.revision = options.revision or pretrained.revision
    pretrained.frontend = options.frontend or pretrained.frontend
    pretrained.genuine_label = options.genuine_label or pretrained.genuine_label
    request = request_of(config)
    if request is None:
        raise SasvkitError("give --model, or a config that names a pretrained model, or --embeddings or --scores.")
    return request


def imported_branch(folder: BranchFolder, request: ImportRequest) -> PretrainedBranch | None:
    """The branch in the folder, if it is what the request asks for."""
    branch = open_branch(folder.path)
    return branch if isinstance(branch, PretrainedBranch) and branch.record.request == request else None


def _create(folder: Path, request: ImportRequest, task: Task | None) -> PretrainedBranch:
    source = find_source(request.model, request.revision)
    for kind in KINDS:
        if issubclass(kind, PretrainedBranch) and kind.takes(source):
            return kind.create(folder, source, request, task)
    raise SasvkitError(
        f"{source.name} is no ONNX file (.onnx), AASIST.pth or transformers folder; for any other model, write a "
        "function that runs it and give --model module:function."
    )


def import_model(experiment: Experiment, name: str, options: ImportOptions) -> None:
    folder = experiment.branch_folder(name)
    names_task = options.task or name in TASKS or not options.model  # otherwise the model tells it
    task = task_of(name, options.task) if names_task else None
    request = _request(experiment, task, options)
    # Typing a function's name allows it to run. A config may have come from elsewhere, with an experiment.
    may_run = options.allow_code or options.model is not None

    earlier = None if options.overwrite else imported_branch(folder, request)
    if earlier and task in (None, earlier.task):
        if may_run:
            earlier.adopt()
        earlier.require_current(ModelOptions())
        log(f"{folder.path} is already imported.")
        return
    _refuse_existing(folder, options.overwrite)
    if split_function(request.model) and not may_run:
        raise SasvkitError(f"the settings name the Python code {request.model}; if you trust it, add --allow-code.")

    experiment.root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=experiment.root, prefix=".import-") as staging:
        staged = _create(Path(staging), request, task)
        staged.try_out(ModelOptions(device="cpu", allow_code=True))
        with _replacing_branch(folder, options.overwrite):
            for file in reversed(staged.FILES):
                if (staged.folder / file).exists():
                    (staged.folder / file).rename(folder.path / file)
    type(staged)(folder.path).adopt()
    log(f"Wrote {folder.path}, a branch of task {staged.task}, from {staged.record.source}")
