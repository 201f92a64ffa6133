"""`train-branch`: decides whether to start, resume, refuse or do nothing, before torch is imported."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sasvkit.base.config import Config
from sasvkit.base.config_file import Settings, load_saved_config
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.parallel import Shard
from sasvkit.base.records import CheckpointRecord, RunIdentity, TrainingSets
from sasvkit.base.storage import digest, locked
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import Branch
from sasvkit.branches.kinds import open_branch
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.trust import is_trusted, trust
from sasvkit.branches.trained import TrainedFiles
from sasvkit.experiment.extraction import Extractor
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.locating import AudioSource
from sasvkit.experiment.set_checks import remember_training_speakers, report_seen_speakers
from sasvkit.experiment.settings import StoredSettings, config_changes, own_config
from sasvkit.stages.branch_sets import BranchSets
from sasvkit.stages.system_settings import check_system, task_of
from sasvkit.training.job import Job
from sasvkit.training.origin import Start, check_architecture, choose_start, find_source, origin_of
from sasvkit.training.training_set import TrainingSet, lists_digest
from sasvkit.training.weighted_sets import WeightedPath, WeightedSet, read_sets

Sets = list[WeightedSet]
OTHER_SETS = "other train or dev lists or weights"


@dataclass(frozen=True)
class TrainOptions:
    """What is not given is taken from the branch's earlier run, or else from the experiment."""

    task: str | None = None
    config: Path | None = None
    assignments: Sequence[str] = ()
    train: Sequence[WeightedPath] = ()
    dev: Sequence[WeightedPath] = ()
    channel: int | None = None
    device: str | None = None
    overwrite: bool = False
    allow_pipes: bool = False
    allow_code: bool = False


def _begun_config(folder: BranchFolder) -> Config | None:
    try:
        return own_config(folder)
    except SasvkitError:  # a damaged file is reported where it matters
        return None


def _choose_start(experiment: Experiment, folder: BranchFolder, options: TrainOptions) -> Start:
    own = None if options.config else own_config(folder)
    task = task_of(folder.name, options.task or (own.task if own else None))
    if options.config:
        settings = Settings.read(options.config)
    elif own and own.task == task:
        settings = Settings((own.model_dump(mode="json"),), str(folder.config_path))
    else:
        settings = StoredSettings(experiment.root).read() or Settings()
    settings = settings.with_assignments(options.assignments)
    config, source = settings.seen_from(Path()).config(task), None
    # A run that only goes on does not look at its source again, which may have changed or gone.
    goes_on = own is not None and own.identity() == config.identity() and not options.overwrite
    if config.training.init_from and not goes_on:
        config, source = choose_start(settings, task, folder, None if options.overwrite else _begun_config(folder))
    check_system(config.system)
    if config.pretrained.model:
        raise SasvkitError(
            f"{settings.source} names the pretrained model {config.pretrained.model} for the task {task}. Import it "
            "with `sasvkit import-branch`, or train a branch with --set pretrained.model=null."
        )
    config.runtime.device = options.device or config.runtime.device
    return Start(config, source)


def _choose_sets(experiment: Experiment, name: str, options: TrainOptions) -> tuple[Sets, Sets]:
    usual = BranchSets.remembered(experiment, name) or BranchSets.main()
    earlier = experiment.choices.sets_by_branch.get(name)
    channel = options.channel or (earlier.channel if earlier else None)
    return read_sets(options.train or usual.train, options.dev or usual.dev, options.allow_pipes, channel)


def _identity(start: Start, train: Sets, dev: Sets, inputs: Sequence[Branch]) -> RunIdentity:
    folders = [source.data for source in [*train, *dev]]
    lists = lists_digest(*(data.path for data in folders))
    weights = [source.weight for source in train], [source.weight for source in dev]
    return RunIdentity(
        config=start.config.identity(),
        lists=lists if weights == ([1], [1]) else digest(lists, weights),
        utterances=digest(*(data.ids.to_pylist() for data in folders), folders[0].channel),
        inputs=[(branch.name, branch.digest) for branch in inputs],
        origin=origin_of(start.source) if start.source else None,
    )


def _input_branches(experiment: Experiment, config: Config) -> list[Branch]:
    if not config.model.reads_embeddings:
        return []
    inputs = [experiment.branch(name) for name in config.model.inputs]
    if [branch.task for branch in inputs] != ["asv", "cm"]:
        raise SasvkitError("model.inputs must name an ASV branch and then a CM branch, such as [asv, cm].")
    return inputs


def _difference(stored: RunIdentity, wanted: RunIdentity) -> str:
    """What sets the wanted run apart from the stored one; empty if they are the same run."""
    old, new = (Config.model_validate(identity.config).without_folders() for identity in (stored, wanted))
    changes = config_changes(old, new)
    if changes:
        return f"another config ({changes})"
    if stored.lists != wanted.lists or stored.utterances not in (None, wanted.utterances):
        return OTHER_SETS
    if stored.inputs != wanted.inputs:
        return "other input branches"
    if wanted.origin and stored.origin != wanted.origin:
        return "other weights from training.init_from"
    return ""


def _can_resume(folder: BranchFolder, identity: RunIdentity, overwrite: bool) -> bool:
    if not folder.checkpoint_path.is_file():
        return False
    try:
        stored = CheckpointRecord.read_header(folder.checkpoint_path).identity
    except SasvkitError:
        if not overwrite:
            raise
        return False
    difference = _difference(stored, identity)
    if difference and not overwrite:
        raise SasvkitError(
            f"{folder.path} holds an unfinished run with {difference}. Resume it with the first command's options, "
            "or use another --branch or --exp, or add --overwrite to start again."
        )
    return not difference


def _is_done(folder: BranchFolder, identity: RunIdentity, train: Sets, config: Config) -> bool:
    branch = open_branch(folder.path)
    if branch is None:
        return False
    if not isinstance(branch, TrainedFiles):
        difference = "another system's model or output"
    else:
        difference = _difference(branch.identity, identity)
        # A record without the digest of the utterances still has their number.
        count = sum(len(source.data) for source in train)
        if config.task == "asv":
            count -= sum(int(source.data.spoofed.sum()) for source in train)
        if not difference and branch.record.data and branch.record.data.utterances != count:
            difference = OTHER_SETS
    if difference:
        raise SasvkitError(
            f"{folder.path} is finished, with {difference}. Use another --branch or --exp, or add --overwrite "
            "to train it again."
        )
    return True


def _names_the_same_classes(folder: BranchFolder, config: Config) -> bool:
    return load_saved_config(folder.config_path).own_classes() == config.own_classes()


def _require_permission(folder: BranchFolder, config: Config, allow_code: bool) -> None:
    """A config may have come from elsewhere, so its classes run only if allowed now, or before in this folder."""
    classes = config.own_classes().values()
    if classes and not allow_code and not (is_trusted(folder.config_path) and _names_the_same_classes(folder, config)):
        raise SasvkitError(
            f"the settings name the Python code {first_few(classes)}; if you trust it, add --allow-code."
        )


def _source_to_load(start: Start, folder: BranchFolder, identity: RunIdentity, resumes: bool) -> TrainedFiles | None:
    """It also completes `identity`. A resumed run has the source's weights in its checkpoint."""
    if resumes:
        identity.origin = CheckpointRecord.read_header(folder.checkpoint_path).identity.origin
        return None
    if not start.config.training.init_from:
        return None
    source = start.source or find_source(start.config, folder)
    check_architecture(start.config, source)
    identity.origin = origin_of(source)
    return source


def _remember_sets(
    experiment: Experiment, folder: BranchFolder, train: Sets, dev: Sets, earlier: BranchFolder | None
) -> None:
    """The speakers that the branch in `earlier` was trained on count as seen too."""
    with experiment.changing_choices() as choices:
        choices.sets_by_branch[folder.name] = TrainingSets(
            train=[(experiment.pointer(source.data.path), source.weight) for source in train],
            dev=[(experiment.pointer(source.data.path), source.weight) for source in dev],
            channel=train[0].data.channel,
        )
    remember_training_speakers(folder, [source.data for source in train], earlier)
    for source in dev:
        report_seen_speakers(folder, AudioSource.of(source.data, np.arange(len(source.data))))


def train_branch(experiment: Experiment, name: str, options: TrainOptions) -> None:
    folder = experiment.branch_folder(name)
    start = _choose_start(experiment, folder, options)
    config = start.config
    train, dev = _choose_sets(experiment, name, options)
    inputs = _input_branches(experiment, config)
    identity = _identity(start, train, dev, inputs)
    leads = Shard.of().index == 0
    with locked(folder.path, wait=False) if leads else nullcontext():
        resumes = _can_resume(folder, identity, options.overwrite)
        if not resumes and not options.overwrite and _is_done(folder, identity, train, config):
            if leads and options.allow_code and config.own_classes() and _names_the_same_classes(folder, config):
                trust(folder.config_path)
            log(f"{folder.path} is already trained.")
            return
        _require_permission(folder, config, options.allow_code)
        source = _source_to_load(start, folder, identity, resumes)
        training_set = TrainingSet(train, config)
        if leads:
            earlier = folder if resumes and identity.origin else source.files if source else None
            _remember_sets(experiment, folder, train, dev, earlier)
        extractor = Extractor(experiment, inputs, ModelOptions(config.runtime.device, allow_code=options.allow_code))
        cache_root = Path(config.runtime.cache_dir or experiment.root / "cache")
        embeddings = partial(extractor.vectors, inputs)
        job = Job(folder, config, training_set, dev, identity, resumes, source, cache_root, embeddings)
        from sasvkit.training.run import run

        run(job)
