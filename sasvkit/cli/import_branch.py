from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import EXP, BranchName, Columns, Exp, Overwrite, Task


def import_branch(
    branch: BranchName,
    task: Task = None,
    embeddings: Annotated[
        list[Path] | None, Option(help="An ark or scp of embeddings; repeat it for each set.")
    ] = None,
    scores: Annotated[list[Path] | None, Option(help="A score list; repeat it for each set.")] = None,
    columns: Columns = None,
    exp: Exp = EXP,
    overwrite: Overwrite = False,
) -> None:
    """Make a branch of another system's embeddings or scores."""
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages.import_branch import import_lists
    from sasvkit.stages.system_settings import task_of

    if not embeddings and not scores:
        raise SasvkitError("give --embeddings, --scores or both.")
    folder = Experiment(exp).branch_folder(branch)
    import_lists(folder, task_of(branch, task), embeddings or [], scores or [], columns, overwrite)
    log(f"Wrote {folder.path}; score it like any other branch.")
