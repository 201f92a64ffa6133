from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import EXP, AllowCode, Assignments, BranchName, Columns, ConfigFile, Exp, Overwrite, Task


def import_branch(
    branch: BranchName,
    task: Task = None,
    model: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="An ONNX file, AASIST.pth, a transformers folder, a hub id (owner/name[/file]) or module:function.",
        ),
    ] = None,
    revision: Annotated[str | None, Option(help="The branch, tag or commit of a model on the hub.")] = None,
    frontend: Annotated[
        str | None, Option(help="wespeaker or 3d-speaker, for an ONNX file that does not say which it needs.")
    ] = None,
    genuine_label: Annotated[
        str | None, Option(help="The label or number of a classifier's class for genuine speech.")
    ] = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    embeddings: Annotated[
        list[Path] | None, Option(help="An ark or scp of embeddings; repeat it for each set.")
    ] = None,
    scores: Annotated[list[Path] | None, Option(help="A score list; repeat it for each set.")] = None,
    columns: Columns = None,
    exp: Exp = EXP,
    overwrite: Overwrite = False,
    allow_code: AllowCode = False,
) -> None:
    """Make a branch of a pretrained model, or of another system's embeddings or scores."""
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages.import_branch import ImportOptions, import_lists, import_model
    from sasvkit.stages.system_settings import task_of

    experiment = Experiment(exp)
    is_lists = embeddings or scores
    if is_lists and (model or revision or frontend or genuine_label or config or assignments):
        raise SasvkitError("a branch is either a model (--model) or stored lists (--embeddings, --scores); give one.")
    if columns and not scores:
        raise SasvkitError("--columns describes the lists of --scores; leave it out.")
    if is_lists:
        folder = experiment.branch_folder(branch)
        import_lists(folder, task_of(branch, task), embeddings or [], scores or [], columns, overwrite)
        log(f"Wrote {folder.path}; score it like any other branch.")
    else:
        options = ImportOptions(
            task, model, revision, frontend, genuine_label, config, assignments or [], overwrite, allow_code
        )
        import_model(experiment, branch, options)
