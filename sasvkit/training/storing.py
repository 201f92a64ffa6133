"""Writes a finished branch's config and weights."""

from typing import NamedTuple

import numpy as np
from torch import nn

from sasvkit.base.config import Config
from sasvkit.base.config_file import dump_config
from sasvkit.base.labels import NO_SPEAKER
from sasvkit.base.records import (
    BackboneInfo,
    LossRecord,
    ParameterCounts,
    Progress,
    SpeedRecord,
    TrainedRecord,
    TrainingData,
    TrainingPart,
)
from sasvkit.base.storage import replacing, write_text
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.kinds import remove_branch
from sasvkit.branches.pretrained.trust import trust
from sasvkit.models.losses import Objective
from sasvkit.models.network import BranchNetwork, count_parameters
from sasvkit.models.probing import probe_embeddings
from sasvkit.training.job import Job
from sasvkit.training.learner import Learner
from sasvkit.training.training_set import Part, TrainingSet


class LossWeights(NamedTuple):
    """What a later run needs to go on with the same classes."""

    record: LossRecord
    arrays: dict[str, np.ndarray]


def _describe_part(train: TrainingSet, part: Part) -> TrainingPart:
    speakers = train.speakers[part.rows]
    return TrainingPart(
        name=part.source.name,
        utterances=len(part.rows),
        spoofed=int(train.spoofed[part.rows].sum()),
        speakers=len(np.unique(speakers[speakers != NO_SPEAKER])),
        weight=part.source.weight,
    )


def _describe_data(job: Job) -> TrainingData:
    parts = [_describe_part(job.train, part) for part in job.train.parts]
    dev = {source.name: source.weight for source in job.dev}
    if len(parts) == 1:
        return TrainingData(**parts[0].model_dump(), dev=dev)
    return TrainingData(
        name=" + ".join(part.name for part in parts),
        utterances=sum(part.utterances for part in parts),
        spoofed=sum(part.spoofed for part in parts),
        speakers=job.train.speaker_count,
        parts=parts,
        dev=dev,
    )


def describe_run(
    job: Job, learner: Learner, backbone: BackboneInfo | None, tuned_from: int | None, progress: Progress
) -> TrainedRecord:
    network = learner.branch
    prompts, tuned = count_parameters(network.prompts), count_parameters(network.tuned)
    has_own_head = "head" in job.config.own_classes()
    return TrainedRecord(
        task=job.config.task,
        backbone=backbone,
        width=network.width,
        identity=job.identity.model_copy(update={"config": job.config.without_folders().identity()}),
        inputs=job.identity.inputs,
        parameters=ParameterCounts(
            prompts=prompts,
            head=count_parameters(network) - prompts - tuned,
            loss=count_parameters(learner.objective),
            backbone=tuned,
        ),
        history=progress.history,
        best=progress.best,
        layer_weights=network.fusion.layer_weights(),
        data=_describe_data(job),
        average=progress.average,
        tuned_from=tuned_from,
        probe=probe_embeddings(network).ravel().tolist() if has_own_head else [],
    )


def _arrays(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy() for name, tensor in module.state_dict().items()}


def loss_weights(job: Job, objective: Objective) -> LossWeights | None:
    arrays = _arrays(objective)
    return LossWeights(LossRecord(classes=[*job.train.classes]), arrays) if arrays else None


def trust_own_classes(folder: BranchFolder, config: Config) -> None:
    """Training was allowed to run them, so later commands on this folder are too."""
    if config.own_classes():
        trust(folder.config_path)


def _without_speeds(record: TrainedRecord) -> TrainedRecord:
    timeless = record.model_copy(deep=True)
    for epoch in filter(None, [*timeless.history, timeless.best]):
        epoch.clips_per_second = None
    return timeless


def store_branch(
    folder: BranchFolder, network: BranchNetwork, record: TrainedRecord, loss: LossWeights | None = None
) -> None:
    """Replace any branch in `folder`, so that a kill at any moment never leaves a config and weights of two runs.

    Both files are written under temporary names. Then the old branch goes, the config and the lesser files take its
    place, and last come the weights, which mark the branch as finished.
    """
    with replacing(folder.weights_path) as new_weights:
        _without_speeds(record).write_with_arrays(new_weights, _arrays(network))
        with replacing(folder.config_path) as new_config:
            write_text(new_config, dump_config(network.config))
            remove_branch(folder.path)
        trust_own_classes(folder, network.config)
        SpeedRecord(clips_per_second=[epoch.clips_per_second for epoch in record.history]).write(folder.speed_path)
        if loss:
            loss.record.write_with_arrays(folder.loss_path, loss.arrays)
