from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import (
    EXP,
    AllowPipes,
    BackboneSource,
    Branches,
    Compile,
    Device,
    Exp,
    Precision,
)


def score(
    trials: Annotated[list[Path], Argument(help="Trial lists: `enrol test` and perhaps a label.")],
    branches: Branches = None,
    data: Annotated[
        Path | None, Option(help="Where the audio is. Unset, the list's folder or the sets in data/.")
    ] = None,
    output: Annotated[Path | None, Option(help="Write the scores here instead of into the experiment.")] = None,
    as_norm: Annotated[int, Option(min=0, metavar="TOP", help="AS-norm with the TOP nearest cohort speakers.")] = 0,
    cohort: Annotated[Path | None, Option(help="The cohort's data directory. Unset, data/train.")] = None,
    exp: Exp = EXP,
    device: Device = "auto",
    precision: Precision = "auto",
    compile: Compile = None,
    backbone: BackboneSource = None,
    allow_pipes: AllowPipes = False,
) -> None:
    """Stage 4: score trial lists with the named branches, or with all, extracting what is missing."""
    from sasvkit.branches.options import ModelOptions
    from sasvkit.experiment.folder import DATA_ROOT, Experiment
    from sasvkit.stages.score import TrialScorer

    if output and len(trials) > 1:
        raise SasvkitError("--output takes one list's scores; give one trial list.")
    if cohort and not as_norm:
        raise SasvkitError("--cohort is for AS-norm; add --as-norm TOP, such as 300.")
    experiment, options = Experiment(exp), ModelOptions(device, precision, compile, backbone)
    scorer = TrialScorer(
        experiment, experiment.branches(branches), options, allow_pipes, as_norm, cohort or DATA_ROOT / "train"
    )
    for path in trials:
        for written in scorer.score(path, data, output):
            log(f"Wrote {written}")
