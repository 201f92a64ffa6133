from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.cli.options import EXP, AllowPipes, Assignments, BranchName, Channel, ConfigFile, Exp, Overwrite, Task


def train_branch(
    branch: BranchName,
    task: Task = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    train: Annotated[Path | None, Option(help="The training set. Unset, as before or else data/train.")] = None,
    dev: Annotated[
        Path | None, Option(help="The set that chooses the best epoch. Unset, as before or else data/dev.")
    ] = None,
    channel: Channel = None,
    exp: Exp = EXP,
    device: Annotated[str | None, Option(help="Short for --set runtime.device=...")] = None,
    overwrite: Overwrite = False,
    allow_pipes: AllowPipes = False,
) -> None:
    """Stage 3: train one branch's prompts and head, or resume doing so."""
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages import train_branch as stage

    options = stage.TrainOptions(task, config, assignments or [], train, dev, channel, device, overwrite, allow_pipes)
    stage.train_branch(Experiment(exp), branch, options)
