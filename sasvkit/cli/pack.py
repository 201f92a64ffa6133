from pathlib import Path
from typing import Annotated

from typer import Argument

from sasvkit.cli.options import (
    EXP,
    Exp,
    Overwrite,
)
from sasvkit.console import log


def pack(
    output: Annotated[Path, Argument(help="The folder to write.")], exp: Exp = EXP, overwrite: Overwrite = False
) -> None:
    """Write the fused branches, the thresholds and a model card as a folder to share."""
    from sasvkit.experiment import Experiment
    from sasvkit.sharing import pack as packing

    packing.pack(Experiment(exp), output, overwrite)
    log(f"Wrote {output}; use it with --exp.")
