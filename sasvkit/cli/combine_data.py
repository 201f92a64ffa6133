from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import printable
from sasvkit.cli.options import Overwrite


def combine_data(
    destination: Annotated[Path, Argument(help="The new data directory.")],
    sources: Annotated[list[Path], Argument(help="The data directories to join.")],
    prefix: Annotated[bool, Option("--prefix", help="Start every id with the name of its folder.")] = False,
    same_speakers: Annotated[
        bool, Option("--same-speakers", help="A speaker's id is one person in all sets, and gets no prefix.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Join data directories into a new one. No audio is copied."""
    from sasvkit.stages import combine_data as stage

    combined = stage.combine_data(destination, sources, prefix, same_speakers, overwrite)
    print(printable(f"{destination}: {combined.describe()}."))
