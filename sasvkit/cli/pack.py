from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.cli.options import EXP, Exp, Overwrite


def pack(
    output: Annotated[Path, Argument(help="The folder to write.")],
    exp: Exp = EXP,
    export: Annotated[bool, Option(help="Carry what `sasvkit export` has written, for --precision int8.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write the fused branches, the thresholds and a model card as a folder to share."""
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages import pack as packing

    packing.pack(Experiment(exp), output, overwrite, export)
    log(f"Wrote {output}; use it with --exp.")
