from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.cli.options import Assignments, ConfigFile, Overwrite


def plan(
    workdir: Annotated[Path, Option(help="The folder that holds data/.")],
    exp: Annotated[Path, Option(help="The experiment folder.")],
    default_config: Annotated[Path, Option(help="The recipe's own config.")],
    config: ConfigFile = None,
    assignments: Assignments = None,
    corpus: Annotated[Path | None, Option(help="The corpus's folder.")] = None,
    submission: Annotated[str, Option(help="The recipe's format of submissions.")] = "kaldi",
    base: Annotated[Path | None, Option(help="The folder of the recipe that gets --added-branch.")] = None,
    added_branch: Annotated[str | None, Option(help="The one ASV branch that this recipe adds.")] = None,
    stage: int = 1,
    stop_stage: int = 6,
    overwrite: Overwrite = False,
    save: Annotated[bool, Option("--save", help="Store the settings with the experiment.")] = False,
    script: Annotated[
        list[str] | None, Option("--dry-run", help="Try this command, given word by word, and print a forecast.")
    ] = None,
    gpu: Annotated[bool, Option(help="Whether the dry run will use GPUs.")] = False,
    ranks: Annotated[int, Option(help="Its processes on all nodes.")] = 1,
    jobs: Annotated[int, Option("--nj", help="Its jobs in stage 2.")] = 1,
) -> None:
    """Print, as shell variables, what run.sh is to do; or what it will cost."""
    from sasvkit.stages.plan import RecipeRun, make_plan

    stages = range(stage, stop_stage + 1)
    run = RecipeRun(
        workdir,
        exp,
        default_config,
        config,
        assignments or [],
        corpus,
        submission,
        base,
        added_branch,
        stages,
        overwrite,
    )
    if not script:
        print(make_plan(run, save).shell())
        return
    from sasvkit.stages.dry_run.summary import forecast_table, require_disk
    from sasvkit.stages.dry_run.whole_run import Machine, dry_run

    forecast = dry_run(run, Machine(gpu, ranks, jobs), script)
    forecast_table(forecast).show()
    require_disk(forecast)
