from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.cli.options import (
    EXP,
    AllowCode,
    AllowPipes,
    BackboneSource,
    Branches,
    Channel,
    Columns,
    Compile,
    Device,
    Exp,
    KeepPauses,
    Precision,
)


def score(
    trials: Annotated[list[Path], Argument(help="Trial lists: `enrol test` and perhaps a label.")],
    branches: Branches = None,
    data: Annotated[
        Path | None, Option(help="Where the audio is. Unset, the list's folder or the sets in data/.")
    ] = None,
    output: Annotated[Path | None, Option(help="Write the scores here instead of into the experiment.")] = None,
    as_norm: Annotated[
        int | None,
        Option(
            min=0, metavar="TOP", help="AS-norm with the TOP nearest cohort speakers; 0 for none. Unset, as before."
        ),
    ] = None,
    cohort: Annotated[Path | None, Option(help="The cohort's data directory. Unset, data/train.")] = None,
    columns: Columns = None,
    channel: Channel = None,
    keep_pauses: KeepPauses = False,
    exp: Exp = EXP,
    device: Device = "auto",
    precision: Precision = "auto",
    compile: Compile = None,
    backbone: BackboneSource = None,
    allow_pipes: AllowPipes = False,
    allow_code: AllowCode = False,
) -> None:
    """Stage 4: score trial lists with the named branches, or with all, extracting what is missing."""
    from sasvkit.branches.options import ModelOptions
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages import score as stage

    models = ModelOptions(device, precision, compile, tuple(backbone or ()), allow_code, keep_pauses)
    options = stage.ScoreOptions(data, output, as_norm, cohort, columns, channel, allow_pipes)
    for written in stage.score(Experiment(exp), branches, trials, models, options):
        log(f"Wrote {written}")
