from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.base.console import log
from sasvkit.cli.options import (
    EXP,
    Exp,
    Overwrite,
    Task,
    task_of,
)


def import_branch(
    branch: Annotated[str, Option(help="asv, cm, or any other name with --task.")],
    task: Task = None,
    embeddings: Annotated[
        list[Path] | None, Option(help="An ark or scp of embeddings; repeat it for each set.")
    ] = None,
    scores: Annotated[list[Path] | None, Option(help="A score list; repeat it for each set.")] = None,
    exp: Exp = EXP,
    overwrite: Overwrite = False,
) -> None:
    """Make a branch of another system's embeddings or scores."""
    from sasvkit.branches import stored_lists as imported
    from sasvkit.experiment.folder import Experiment

    slot = Experiment(exp).slot(branch)
    imported.import_branch(slot, task_of(branch, task), embeddings or [], scores or [], overwrite)
    log(f"Wrote {slot.folder}; score it like any other branch.")
