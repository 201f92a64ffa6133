from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sasvkit.base.console import log, printable
from sasvkit.cli.options import (
    AllowPipes,
)


def validate_data(
    data: Annotated[list[Path], Argument(help="Data directories.")],
    decode: Annotated[bool, Option("--decode", help="Also decode all audio and read all features.")] = False,
    allow_pipes: AllowPipes = False,
) -> None:
    """Check data directories, and say how to mend what is wrong."""
    import numpy as np

    from sasvkit.audio.checking import unusable_audio
    from sasvkit.kaldi.datadir import MISSING, DataDir
    from sasvkit.kaldi.validation import list_faults

    count = 0
    for folder in data:
        directory = DataDir.read(folder, allow_pipes)
        faults = list(dict.fromkeys(list_faults(directory, decode)))
        if decode:
            faults += unusable_audio(
                directory, np.flatnonzero(directory.signatures(np.arange(len(directory))) != MISSING)
            ).values()
        for fault in faults:
            log(fault)
        if not faults:
            print(printable(f"{folder}: {len(directory)} utterances, no faults."))
        count += len(faults)
    if count:
        raise Exit(2)
