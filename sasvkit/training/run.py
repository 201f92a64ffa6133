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
from sasvkit.models.losses import Objective, build_objective
from sasvkit.models.network import BranchNetwork, count_parameters
from sasvkit.models.runtime import Runtime
from sasvkit.training.audio_phases import AudioPhases
from sasvkit.training.dev_set import DevSet
from sasvkit.training.inheriting import check_backbone
from sasvkit.training.job import Job
from sasvkit.training.learner import Learner
from sasvkit.training.loop import Trainer, describe_average, describe_epoch
from sasvkit.training.own_class_checks import check_own_classes
from sasvkit.training.phase import PhaseBuilder
from sasvkit.training.ranks import Ranks, join_ranks
from sasvkit.training.skipping import Skipped
from sasvkit.training.starting import copy_stages, first_tuned_stage, start_from_source
from sasvkit.training.storing import describe_run, loss_weights, store_branch, trust_own_classes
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
    tuned_from: int | None = None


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
    shared = load_backbone(model.backbone, model.revision, model.layers, runtime) if model.backbone else None
    info = shared.info if shared else None
    if job.source:
        check_backbone(info, job.source)

    torch.manual_seed(training.seed)
    network = BranchNetwork(job.config, info, allow_code=True)
    class_weights = job.train.balanced_weights() if training.class_weights == "auto" else training.class_weights
    objective = build_objective(job.config, network.head.size, len(job.train.classes), class_weights)
    check_own_classes(network, objective)
    origin = job.identity.origin
    tuned_from = first_tuned_stage(network, origin)
    if shared and tuned_from is not None:
        network.tuned = copy_stages(shared, tuned_from, runtime)
    if job.source:
        start_from_source(job, network, objective, shared, runtime, ranks)
    backbone = network.own_backbone(shared, runtime) if shared else None
    phases = AudioPhases(network, backbone, runtime, job.train, dev_sets, ranks, skipped, job.cache_root, origin)
    return Plan(network, objective, phases.builders(), info, tuned_from)


def _plan_on_embeddings(job: Job, runtime: Runtime, ranks: Ranks) -> Plan:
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
    objective = build_objective(job.config, network.head.size, len(job.train.classes), class_weights)
    check_own_classes(network, objective)
    if job.source:
        start_from_source(job, network, objective, None, runtime, ranks)
    build_phase = partial(trial_phase, network, runtime, TrialExamples(job.train, asv, cm), dev_sets, dev_embeddings)
    return Plan(network, objective, [build_phase])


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
            plan = _plan_on_embeddings(job, runtime, ranks)
        else:
            plan = _plan_on_audio(job, runtime, ranks, skipped)
        learner = Learner(plan.network, plan.objective, runtime, ranks).to(runtime.device)
        fingerprints = plan.backbone.fingerprints if plan.backbone else []
        trainer = Trainer(learner, folder, job.identity, skipped, fingerprints)
        if job.resumes:
            trainer.resume()
        if ranks.is_first and not open_branch(folder.path):  # a finished branch keeps its config until it is replaced
            write_text(folder.config_path, dump_config(job.config))
            trust_own_classes(folder, job.config)
        log(
            f"Training {folder.path}: {count_parameters(learner):,} parameters, {len(job.train.rows):,} utterances, "
            f"{ranks.shard.count} x {runtime.device.type} in {runtime.precision}"
        )
        _log_shares(job)
        trainer.run(plan.phases)
        if ranks.is_first:
            record = describe_run(job, learner, plan.backbone, plan.tuned_from, trainer.progress)
            store_branch(folder, plan.network, record, loss_weights(job, plan.objective))
            folder.checkpoint_path.unlink()
            assert record.best is not None
            kept = describe_average(record.average) if record.average else describe_epoch(record.best)
            log(f"Wrote {folder.weights_path}, from {kept}")
