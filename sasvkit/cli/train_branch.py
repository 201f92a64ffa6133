from typing import Annotated

from typer import Option

from sasvkit.cli.options import (
    EXP,
    AllowCode,
    AllowPipes,
    Assignments,
    BranchName,
    Channel,
    ConfigFile,
    Exp,
    Overwrite,
    Task,
)


def train_branch(
    branch: BranchName,
    task: Task = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    train: Annotated[
        list[str] | None,
        Option(
            metavar="DATA[:WEIGHT]",
            help="A training set; repeat it for several. An epoch draws each of its utterances WEIGHT times. "
            "Unset, as before or else data/train.",
        ),
    ] = None,
    dev: Annotated[
        list[str] | None,
        Option(
            metavar="DATA[:WEIGHT]",
            help="A set that chooses the best epoch; with several, their mean EER does. "
            "Unset, as before or else data/dev.",
        ),
    ] = None,
    channel: Channel = None,
    exp: Exp = EXP,
    device: Annotated[str | None, Option(help="Short for --set runtime.device=...")] = None,
    overwrite: Overwrite = False,
    allow_pipes: AllowPipes = False,
    allow_code: AllowCode = False,
) -> None:
    """Stage 3: train or fine-tune one branch, or resume doing so."""
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages import train_branch as stage
    from sasvkit.training.weighted_sets import WeightedPath

    train_sets = [WeightedPath.parse(text) for text in train or []]
    dev_sets = [WeightedPath.parse(text) for text in dev or []]
    options = stage.TrainOptions(
        task, config, assignments or [], train_sets, dev_sets, channel, device, overwrite, allow_pipes, allow_code
    )
    stage.train_branch(Experiment(exp), branch, options)
