"""`training.init_from`: finds the branch that a run starts from, and takes over its settings. It needs no torch."""

from pathlib import Path
from typing import NamedTuple

from sasvkit.base.config import Config
from sasvkit.base.config_file import Settings, flatten
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.records import Origin, Task
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import Branch
from sasvkit.branches.kinds import open_branch
from sasvkit.branches.trained import TrainedFiles
from sasvkit.experiment.folder import Experiment

LOSS_KEYS = {
    *("speaker_loss", "speaker_loss_settings", "margin", "scale", "sub_centres"),
    *("spoof_loss", "spoof_loss_settings", "oc_softmax", "compactness"),
}
# The keys of `model` that may differ from the source's. The backbone is checked by its weights, once it is loaded.
FREE_KEYS = ("backbone", "revision", "layers", "dsu", "dropout", "prompts.dropout", "prompts.init", "head_settings")
PROMPT_KEYS = ("prompts", "shared_layers")


class Start(NamedTuple):
    """A run's config, and the branch that it starts from if that has been looked up."""

    config: Config
    source: TrainedFiles | None = None


def _branch_of(experiment: Experiment, name: str, task: Task) -> Branch:
    """The branch of that name, or else the one named after the task, or else the task's only one."""
    of_task = {branch.name: branch for branch in experiment.finished_branches() if branch.task == task}
    if not of_task:
        raise SasvkitError(f"training.init_from: {experiment.root} holds no finished branch of task {task}.")
    found = of_task.get(name) or of_task.get(task)
    if found is None and len(of_task) > 1:
        raise SasvkitError(
            f"training.init_from: {experiment.root} has several branches of task {task} ({first_few(of_task)}); "
            f"name one, as in {experiment.root / min(of_task)}."
        )
    return found or next(iter(of_task.values()))


def _open(name: str, folder: BranchFolder, task: Task) -> Branch:
    path = Path(name)
    if path.is_dir():
        if branch := open_branch(path):
            return branch
        if BranchFolder(path).checkpoint_path.is_file():
            raise SasvkitError(f"training.init_from: the branch {path} is not finished; repeat its training first.")
    elif name.count("/") != 1 or path.parent.is_dir():
        raise SasvkitError(
            f"training.init_from: {name} is not a folder; give a branch's folder, an experiment, a pack or a "
            "Hugging Face id."
        )
    return _branch_of(Experiment.open(name), folder.name, task)


def find_source(config: Config, folder: BranchFolder) -> TrainedFiles:
    """The branch that `training.init_from` names for a run in `folder`."""
    assert config.training.init_from
    source = _open(config.training.init_from, folder, config.task)
    if source.folder.resolve() == folder.path.resolve():
        raise SasvkitError(
            f"training.init_from names {folder.path} itself, which would be replaced; use another --branch or --exp."
        )
    if not isinstance(source, TrainedFiles):
        raise SasvkitError(f"training.init_from: {source.folder} was imported; only a trained branch can be continued.")
    if source.task != config.task:
        raise SasvkitError(f"training.init_from: {source.folder} has the task {source.task}, not {config.task}.")
    return source


def check_architecture(config: Config, source: TrainedFiles) -> None:
    """A source without prompts may be given some."""
    old, new = (dict(flatten(each.without_folders().model.model_dump())) for each in (source.config, config))
    free = FREE_KEYS if source.config.model.prompts.count else FREE_KEYS + PROMPT_KEYS
    changed = [key for key in old if old[key] != new.get(key) and not key.startswith(free)]
    backbone = source.record.backbone
    if (backbone is None) != (config.model.backbone is None):
        changed = ["backbone"]
    elif backbone and config.model.layers not in (None, backbone.depth):
        old["layers"] = backbone.depth
        changed.append("layers")
    if changed:
        differences = first_few(f"model.{key} is {old[key]} there and {new[key]} here" for key in changed)
        raise SasvkitError(
            f"training.init_from: {source.folder} has another architecture ({differences}); "
            "leave those settings out, and the source's are used."
        )


def origin_of(source: TrainedFiles) -> Origin:
    has_prompts = source.config.model.prompts.count > 0
    return Origin(digest=source.digest, has_prompts=has_prompts, tuned_from=source.record.tuned_from)


def _with_backbone_pinned(source: TrainedFiles) -> Config:
    """The source's config, naming the very commit or folder that it was trained on."""
    config, backbone = source.config.model_copy(deep=True), source.record.backbone
    if backbone:
        config.model.revision = backbone.revision
        if Path(backbone.source).is_dir():
            config.model.backbone = backbone.source
    return config


def _inherit(settings: Settings, plain: Config, earlier: Config, workdir: Path) -> Config:
    """The model, the audio and the losses are as in `earlier`, wherever `settings` are silent."""
    inherited = earlier.model_dump(mode="json", include={"model": True, "audio": True, "training": LOSS_KEYS})
    config = settings.over({plain.task: inherited}).seen_from(workdir).config(plain.task)
    if config.model.backbone != earlier.model.backbone:
        config.model.revision = plain.model.revision
    if not config.training.epochs and not earlier.model.prompts.count:
        config.model.prompts = config.model.prompts.none()
    return config


def choose_start(
    settings: Settings, task: Task, folder: BranchFolder, begun: Config | None = None, workdir: Path = Path()
) -> Start:
    """`begun` is the config of a run in `folder` that may go on, and so does not need its source any more."""
    plain = settings.seen_from(workdir).config(task)
    if not plain.training.init_from or plain.pretrained.model:
        return Start(plain)
    try:
        source = find_source(plain, folder)
    except SasvkitError:
        if begun is None or begun.without_folders().training.init_from != plain.without_folders().training.init_from:
            raise
        return Start(_inherit(settings, plain, begun, workdir))
    config = _inherit(settings, plain, _with_backbone_pinned(source), workdir)
    check_architecture(config, source)
    return Start(config, source)
