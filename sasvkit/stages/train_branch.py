"""`train-branch`: decides whether to start, resume, refuse or do nothing, before torch is imported."""

from contextlib import nullcontext

from sasvkit.base.config import Config
from sasvkit.base.config_file import flatten
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.parallel import Shard
from sasvkit.base.storage import Record, locked, read_arrays
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.kaldi.datadir import DataDir
from sasvkit.training.job import Job
from sasvkit.training.training_set import TrainingSet, lists_digest


def _differences(stored: Record, wanted: Record) -> str:
    if stored.get("config"):  # through today's Config, so that a key added since then takes its default
        stored = {**stored, "config": Config.model_validate(stored["config"]).identity()}
    old, new = dict(flatten(stored.get("config", {}))), dict(flatten(wanted["config"]))
    if changed := [f"{key} was {old.get(key)}" for key in new | old if old.get(key) != new.get(key)]:
        return f"another config ({first_few(changed)})"
    if stored["lists"] != wanted["lists"]:
        return "other train or dev lists"
    return "other input branches" if stored["inputs"] != wanted["inputs"] else ""


def _can_resume(slot: StoredBranch, identity: Record, overwrite: bool) -> bool:
    if not slot.checkpoint_path.is_file():
        return False
    try:
        difference = _differences(read_arrays(slot.checkpoint_path, record_only=True)[1]["identity"], identity)
    except SasvkitError:
        if not overwrite:
            raise
        return False
    if difference and not overwrite:
        raise SasvkitError(
            f"{slot.folder} holds an unfinished run with {difference}. Resume it with the first command's options, "
            "or use another --branch or --exp, or add --overwrite to start again."
        )
    return not difference


def _is_done(slot: StoredBranch, identity: Record) -> bool:
    if not slot.finished:
        return False
    difference = "another system's output" if slot.imported else _differences(slot.record["identity"], identity)
    if difference:
        raise SasvkitError(
            f"{slot.folder} is finished, with {difference}. Use another --branch or --exp, or add --overwrite "
            "to train it again."
        )
    return True


def train_branch(
    experiment: Experiment, name: str, config: Config, train: DataDir, dev: DataDir, overwrite: bool = False
) -> None:
    slot = experiment.slot(name)
    inputs = [experiment.branch(other) for other in config.model.inputs] if config.model.reads_embeddings else []
    identity = {
        "config": config.identity(),
        "lists": lists_digest(train.path, dev.path),
        "inputs": [[branch.name, branch.digest] for branch in inputs],
    }
    with locked(slot.folder, wait=False) if Shard.of().index == 0 else nullcontext():
        resumes = _can_resume(slot, identity, overwrite)
        if not resumes and not overwrite and _is_done(slot, identity):
            log(f"{slot.folder} is already trained.")
            return
        job = Job(experiment, slot, config, TrainingSet(train, config), dev, inputs, identity, resumes)
        from sasvkit.training.run import run

        run(job)
