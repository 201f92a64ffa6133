from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.cli.options import (
    EXP,
    AllowPipes,
    Assignments,
    ConfigFile,
    Exp,
    Overwrite,
    Task,
    task_of,
)


def train_branch(
    branch: Annotated[str, Option(help="asv, cm, or any other name with --task.")],
    task: Task = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    train: Annotated[Path, Option(help="The training set.")] = Path("data/train"),
    dev: Annotated[Path, Option(help="The set that chooses the best epoch.")] = Path("data/dev"),
    exp: Exp = EXP,
    device: Annotated[str | None, Option(help="Short for --set runtime.device=...")] = None,
    overwrite: Overwrite = False,
    allow_pipes: AllowPipes = False,
) -> None:
    """Stage 3: train one branch's prompts and head, or resume doing so."""
    from sasvkit.base.config_file import load_config
    from sasvkit.experiment.folder import Experiment
    from sasvkit.kaldi.datadir import DataDir
    from sasvkit.stages import train_branch as job

    settings = load_config(task_of(branch, task), config, assignments or [])
    settings.runtime.device = device or settings.runtime.device
    sets = DataDir.read(train, allow_pipes), DataDir.read(dev, allow_pipes)
    job.train_branch(Experiment(exp), branch, settings, *sets, overwrite)
