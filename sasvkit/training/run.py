"""Builds a job's network and phases, trains the network, and stores the branch."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from sasvkit.audio.checking import unusable_audio
from sasvkit.base.allocator import keep_freed_memory
from sasvkit.base.config_file import dump_config
from sasvkit.base.console import log
from sasvkit.base.records import BackboneInfo
from sasvkit.base.storage import write_text
from sasvkit.branches.kinds import open_branch
from sasvkit.kaldi.datadir import MISSING
from sasvkit.models.loading import load_backbone
from sasvkit.models.losses import ArcFace, Objective
from sasvkit.models.network import BranchNetwork, count_parameters
from sasvkit.models.runtime import Runtime
from sasvkit.training.audio_phases import AudioPhases
from sasvkit.training.dev_set import DevSet
from sasvkit.training.job import Job
from sasvkit.training.learner import Learner
from sasvkit.training.loop import Trainer, describe_epoch
from sasvkit.training.phase import PhaseBuilder
from sasvkit.training.ranks import Ranks, join_ranks
from sasvkit.training.skipping import Skipped
from sasvkit.training.storing import describe_run, store_branch
from sasvkit.training.training_set import Part
from sasvkit.training.trial_phase import TrialExamples, trial_phase
from sasvkit.training.weighted_sets import WeightedSet


@dataclass
class Plan:
    """What is to be trained, and how."""

    network: BranchNetwork
    objective: Objective
    phases: list[PhaseBuilder]
    backbone: BackboneInfo | None = None


def _skip_absent_files(part: Part, ranks: Ranks, skipped: Skipped) -> None:
    """This decodes nothing, so that a wrong corpus path stops the run at once."""
    data = part.source.data
    own_rows = part.own_rows[ranks.shard.share]
    reasons = {}
    for row in own_rows[data.signatures(own_rows) == MISSING]:
        utterance = data[row]
        reasons[utterance.id] = f"{utterance.id} ({utterance.location}) does not exist; check the path."
    skipped.add(part.source.prefixed(ranks.union(reasons)))


def _usable(source: WeightedSet, ranks: Ranks, skipped: Skipped, rows: np.ndarray) -> np.ndarray:
    """Whether each row's audio can be decoded. The others are counted as skipped."""
    reasons = ranks.union(unusable_audio(source.data, rows[ranks.shard.share]))
    skipped.add(source.prefixed(reasons))
    return np.array([name not in reasons for name in source.data.ids.take(rows).to_pylist()], bool)


def _plan_on_audio(job: Job, runtime: Runtime, ranks: Ranks, skipped: Skipped) -> Plan:
    model, training = job.config.model, job.config.training
    for part in job.train.parts:
        part.source.data.check_pipes(part.own_rows)
        _skip_absent_files(part, ranks, skipped)
    dev_sets = {}
    for source in job.dev:
        dev_sets[source] = DevSet.choose(source.data, job.config, usable=partial(_usable, source, ranks, skipped))
    backbone = load_backbone(model.backbone, model.revision, model.layers, runtime) if model.backbone else None
    backbone_info = backbone.info if backbone else None

    torch.manual_seed(training.seed)
    network = BranchNetwork(job.config, backbone_info)
    speaker_loss = None
    if job.config.task != "cm":
        speaker_loss = ArcFace(network.head.size, job.train.speaker_count, training.margin, training.scale)
    class_weights = job.train.balanced_weights() if training.class_weights == "auto" else training.class_weights
    phases = AudioPhases(network, backbone, runtime, job.train, dev_sets, ranks, skipped, job.cache_root)
    return Plan(network, Objective(speaker_loss, class_weights), phases.builders(), backbone_info)


def _plan_on_embeddings(job: Job, runtime: Runtime) -> Plan:
    training = job.config.training
    dev_sets, dev_embeddings = {}, {}
    for source in job.dev:
        dev_sets[source] = DevSet.choose(source.data, job.config, usable=lambda rows: np.ones(len(rows), bool))
        dev_embeddings[source] = job.input_embeddings(source.data, dev_sets[source].rows)
    by_part = [job.input_embeddings(part.source.data, part.own_rows) for part in job.train.parts]
    asv, cm = (np.concatenate(of_one_branch) for of_one_branch in zip(*by_part))

    torch.manual_seed(training.seed)
    network = BranchNetwork(job.config, None, input_width=2 * asv.shape[1] + cm.shape[1])
    class_weights = (1.0, 1.0) if training.class_weights == "auto" else training.class_weights
    build_phase = partial(trial_phase, network, runtime, TrialExamples(job.train, asv, cm), dev_sets, dev_embeddings)
    return Plan(network, Objective(None, class_weights), [build_phase])


def _start_skipping(job: Job, ranks: Ranks) -> Skipped:
    listing = job.folder.path / "skipped.txt" if ranks.is_first else None
    if listing and not job.resumes:
        listing.unlink(missing_ok=True)
    total = len(job.train.rows) + sum(len(source.data) for source in job.dev)
    return Skipped(job.config.training.max_skipped, total, listing)


def _log_shares(job: Job) -> None:
    if len(job.train.parts) > 1:
        draws = {part.source.name: part.source.weight * len(part.own_rows) for part in job.train.parts}
        shares = [f"{name} {count / sum(draws.values()):.1%}" for name, count in draws.items()]
        log(f"Shares of the examples: {', '.join(shares)}")


def run(job: Job) -> None:
    settings, folder = job.config.runtime, job.folder
    runtime = Runtime.choose(settings.device, settings.precision, settings.compile)
    if not runtime.on_gpu:
        keep_freed_memory()
    with join_ranks(runtime.device) as ranks:
        skipped = _start_skipping(job, ranks)
        if job.config.model.reads_embeddings:
            plan = _plan_on_embeddings(job, runtime)
        else:
            plan = _plan_on_audio(job, runtime, ranks, skipped)
        learner = Learner(plan.network, plan.objective, runtime, ranks).to(runtime.device)
        fingerprints = plan.backbone.fingerprints if plan.backbone else []
        trainer = Trainer(learner, folder, job.identity, skipped, fingerprints)
        if job.resumes:
            trainer.resume()
        if ranks.is_first and not open_branch(folder.path):  # a finished branch keeps its config until it is replaced
            write_text(folder.config_path, dump_config(job.config))
        log(
            f"Training {folder.path}: {count_parameters(learner):,} parameters, {len(job.train.rows):,} utterances, "
            f"{ranks.shard.count} x {runtime.device.type} in {runtime.precision}"
        )
        _log_shares(job)
        trainer.run(plan.phases)
        if ranks.is_first:
            record = describe_run(job, learner, plan.backbone, trainer.progress)
            store_branch(folder, plan.network, record)
            folder.checkpoint_path.unlink()
            assert record.best is not None
            log(f"Wrote {folder.weights_path}, from {describe_epoch(record.best)}")
