"""Writes a finished branch's config and weights."""

import numpy as np

from sasvkit.base.config_file import dump_config
from sasvkit.base.labels import NO_SPEAKER
from sasvkit.base.records import BackboneInfo, ParameterCounts, Progress, TrainedRecord, TrainingData, TrainingPart
from sasvkit.base.storage import replacing, write_text
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.kinds import remove_branch
from sasvkit.models.network import BranchNetwork, count_parameters
from sasvkit.training.job import Job
from sasvkit.training.learner import Learner
from sasvkit.training.training_set import Part, TrainingSet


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


def describe_run(job: Job, learner: Learner, backbone: BackboneInfo | None, progress: Progress) -> TrainedRecord:
    network = learner.branch
    prompt_parameters = count_parameters(network.prompts)
    return TrainedRecord(
        task=job.config.task,
        backbone=backbone,
        width=network.width,
        identity=job.identity,
        inputs=job.identity.inputs,
        parameters=ParameterCounts(
            prompts=prompt_parameters,
            head=count_parameters(network) - prompt_parameters,
            loss=count_parameters(learner.objective),
        ),
        history=progress.history,
        best=progress.best,
        layer_weights=network.fusion.layer_weights(),
        data=_describe_data(job),
    )


def store_branch(folder: BranchFolder, network: BranchNetwork, record: TrainedRecord) -> None:
    """Replace any branch in `folder`, so that a kill at any moment never leaves a config and weights of two runs.

    Both files are written under temporary names. Then the old branch goes, the config takes its place, and last come
    the weights, which mark the branch as finished.
    """
    arrays = {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}
    with replacing(folder.weights_path) as new_weights:
        record.write_with_arrays(new_weights, arrays)
        with replacing(folder.config_path) as new_config:
            write_text(new_config, dump_config(network.config))
            remove_branch(folder.path)
