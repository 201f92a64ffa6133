"""Builds a job's model and phases, trains it, and stores the branch."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from sasvkit.audio.checking import unusable_audio
from sasvkit.base.config_file import dump_config
from sasvkit.base.console import log
from sasvkit.base.records import BackboneInfo
from sasvkit.base.storage import replacing, write_arrays, write_text
from sasvkit.branches.kinds import open_branch, remove_branch
from sasvkit.kaldi.datadir import MISSING, DataDir
from sasvkit.models.loading import load_backbone
from sasvkit.models.losses import ArcFace, Objective
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.training.allocator import keep_freed_memory
from sasvkit.training.audio_phases import AudioPhases
from sasvkit.training.dev_set import DevSet
from sasvkit.training.job import Job
from sasvkit.training.loop import Learner, Phase, Trainer, describe_epoch
from sasvkit.training.ranks import Ranks, joined
from sasvkit.training.skipping import Skipped
from sasvkit.training.trial_phase import TrialExamples, trial_phase

Phases = list[Callable[[], Phase]]


def _usable(data: DataDir, ranks: Ranks, skipped: Skipped, rows: np.ndarray) -> np.ndarray:
    """Which rows' audio can be read. The others are counted as skipped."""
    faults = ranks.union(unusable_audio(data, rows[ranks.shard.share]))
    skipped.add(faults)
    return np.array([name not in faults for name in data.ids.take(rows).to_pylist()], bool)


def _audio_model(
    job: Job, runtime: Runtime, ranks: Ranks, skipped: Skipped
) -> tuple[BranchNetwork, Phases, BackboneInfo | None]:
    config, train = job.config, job.train
    train.data.check_pipes(train.rows)
    own = train.rows[ranks.shard.share]
    absent = (train.data[row] for row in own[train.data.signatures(own) == MISSING])
    skipped.add(ranks.union({it.id: f"{it.id} ({it.location}) does not exist; check the path." for it in absent}))
    dev = DevSet.choose(job.dev, config, partial(_usable, job.dev, ranks, skipped))
    model = config.model
    backbone = load_backbone(model.backbone, model.revision, model.layers, runtime) if model.backbone else None
    info = backbone.info if backbone else None
    torch.manual_seed(config.training.seed)
    branch = BranchNetwork(config, info)
    cache = job.cache_root
    return branch, AudioPhases(branch, backbone, runtime, train, dev, ranks, skipped, cache).due(), info


def _fusion_model(job: Job, runtime: Runtime) -> tuple[BranchNetwork, Phases, None]:
    dev = DevSet.choose(job.dev, job.config, lambda rows: np.ones(len(rows), bool))
    asv, cm = job.input_embeddings(job.train.data, job.train.rows)
    torch.manual_seed(job.config.training.seed)
    branch = BranchNetwork(job.config, None, 2 * asv.shape[1] + cm.shape[1])
    phase = trial_phase(
        branch, runtime, TrialExamples(job.train, asv, cm), dev, *job.input_embeddings(job.dev, dev.rows)
    )
    return branch, [lambda: phase], None


def _objective(job: Job, branch: BranchNetwork) -> Objective:
    training = job.config.training
    weights = training.class_weights
    if weights == "auto":
        weights = (1.0, 1.0) if job.identity.inputs else job.train.balanced_weights()
    if job.config.task == "cm" or job.identity.inputs:
        return Objective(None, weights)
    return Objective(ArcFace(branch.head.size, job.train.speaker_count, training.margin, training.scale), weights)


def _store(job: Job, trainer: Trainer, backbone: BackboneInfo | None) -> None:
    """Weights and config must never be of two runs, and the checkpoint goes only when both are in place."""
    branch, slot, progress, train = trainer.learner.branch, job.folder, trainer.state.progress, job.train
    counts = branch.parameter_counts()
    counts["loss"] = sum(weight.numel() for weight in trainer.learner.objective.parameters())
    record = {
        "task": job.config.task,
        "identity": job.identity.model_dump(),
        "inputs": job.identity.inputs,
        "backbone": backbone and backbone.model_dump(),
        "width": branch.width,
        "parameters": counts,
        "history": progress.history,
        "best": progress.best,
        "layer_weights": branch.fusion.layer_weights(),
        "data": {
            "name": train.data.path.resolve().name,
            "utterances": len(train.rows),
            "spoofed": int(train.spoofed[train.rows].sum()),
            "speakers": train.speaker_count,
        },
    }
    arrays = {name: tensor.cpu().numpy() for name, tensor in branch.state_dict().items()}
    with replacing(slot.weights_path) as weights:
        write_arrays(weights, arrays, record)
        with replacing(slot.config_path) as config:
            write_text(config, dump_config(job.config))
            remove_branch(slot.path)
    slot.checkpoint_path.unlink()
    log(f"Wrote {slot.weights_path}, from {describe_epoch(progress.best or {})}")


def run(job: Job) -> None:
    settings, slot = job.config.runtime, job.folder
    runtime = Runtime.choose(settings.device, settings.precision, settings.compile)
    if not runtime.on_gpu:
        keep_freed_memory()
    with joined(runtime.device) as ranks:
        listing = slot.path / "skipped.txt" if ranks.leads else None
        if listing and not job.resumes:
            listing.unlink(missing_ok=True)
        skipped = Skipped(job.config.training.max_skipped, len(job.train.rows) + len(job.dev), listing)
        branch, phases, backbone = (
            _fusion_model(job, runtime) if job.identity.inputs else _audio_model(job, runtime, ranks, skipped)
        )
        learner = Learner(branch, _objective(job, branch), runtime).to(runtime.device)
        trainer = Trainer(
            learner, slot, job.identity.model_dump(), ranks, skipped, backbone.fingerprints if backbone else []
        )
        if job.resumes:
            trainer.resume()
        if ranks.leads and not open_branch(slot.path):
            write_text(slot.config_path, dump_config(job.config))
        trainable = sum(weight.numel() for weight in learner.parameters())
        log(
            f"Training {slot.path}: {trainable:,} parameters, {len(job.train.rows):,} utterances, "
            f"{ranks.shard.count} x {runtime.device.type} in {runtime.precision}"
        )
        trainer.run(phases)
        if ranks.leads:
            _store(job, trainer, backbone)
