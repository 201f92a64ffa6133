"""Writes a finished branch's config and weights."""

from sasvkit.base.config_file import dump_config
from sasvkit.base.records import BackboneInfo, ParameterCounts, Progress, TrainedRecord, TrainingData
from sasvkit.base.storage import replacing, write_text
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.kinds import remove_branch
from sasvkit.models.network import BranchNetwork, count_parameters
from sasvkit.training.job import Job
from sasvkit.training.learner import Learner


def describe_run(job: Job, learner: Learner, backbone: BackboneInfo | None, progress: Progress) -> TrainedRecord:
    network, train = learner.branch, job.train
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
        data=TrainingData(
            name=train.data.path.resolve().name,
            utterances=len(train.rows),
            spoofed=int(train.spoofed[train.rows].sum()),
            speakers=train.speaker_count,
        ),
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
