from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.cli.options import EXP, Exp


def attach(
    source: Annotated[Path, Argument(help="A branch's folder in another experiment or pack.")],
    branch: Annotated[str | None, Option(help="Its name here, if not the folder's.")] = None,
    exp: Exp = EXP,
) -> None:
    """Add a branch that was trained elsewhere on the same backbone."""
    from sasvkit.experiment.folder import Experiment
    from sasvkit.stages import pack

    log(f"Wrote {pack.attach(Experiment(exp), source, branch).path}; score and fuse again to use it.")
