"""The weights that a job starts with: copies of the backbone's top stages, and those of `training.init_from`."""

from dataclasses import replace

from sasvkit.base.console import log
from sasvkit.base.records import Origin
from sasvkit.branches.networks import build_network
from sasvkit.models.backbone import Backbone
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.loading import load_backbone
from sasvkit.models.losses import Objective
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import CPU, Runtime
from sasvkit.models.tuned_weights import TunedWeights
from sasvkit.training.inheriting import inherit_loss, inherit_network
from sasvkit.training.job import Job
from sasvkit.training.prototypes import set_to_mean_embeddings
from sasvkit.training.ranks import Ranks


def first_tuned_stage(network: BranchNetwork, origin: Origin | None) -> int | None:
    """From this stage on the branch has weights of its own: those that it trains, and those that it inherits."""
    stages = [network.first_trained_stage, origin.tuned_from if origin else None]
    return min((stage for stage in stages if stage is not None), default=None)


def copy_stages(backbone: Backbone, first_stage: int, runtime: Runtime) -> TunedWeights:
    """On the CPU and in fp32, since small updates would be lost in weights that were rounded to bf16."""
    if runtime.precision != "fp32":
        backbone = load_backbone(backbone.info.source, backbone.info.revision, backbone.info.depth, CPU)
    return TunedWeights.copied_from(backbone, first_stage).cpu()


def _source_runner(job: Job, shared: Backbone | None, runtime: Runtime) -> NetworkRunner:
    """The starting branch as it was, hearing one window of each clip."""
    assert job.source is not None
    config = job.source.config.model_copy(deep=True)
    config.model.head = job.config.model.head  # an own head may have moved since
    network = build_network(job.source, config, allow_code=True)
    network.windowing = replace(network.windowing, first_only=True)
    backbone = network.own_backbone(shared, runtime) if shared else None
    return NetworkRunner({"source": network}, backbone, runtime)


def start_from_source(
    job: Job, network: BranchNetwork, objective: Objective, shared: Backbone | None, runtime: Runtime, ranks: Ranks
) -> None:
    assert job.source is not None
    log(f"Starting from {job.source.folder}")
    classes = job.train.classes
    inherit_network(network, job.source)
    inherited = inherit_loss(objective, job.config, classes, job.source)
    prototypes = objective.prototypes_by_class(len(classes))
    if prototypes is None or prototypes.shape[2] != network.head.size:
        return
    missing = [number for number in range(len(classes)) if number not in inherited]
    log(f"Prototypes: {len(inherited)} from the source, and {len(missing)} from its mean embeddings")
    if missing:
        runner = _source_runner(job, shared, runtime)
        set_to_mean_embeddings(prototypes, missing, runner, job.train, ranks, job.config.training.seed)
