from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sasvkit.base.console import log, printable
from sasvkit.cli.options import AllowPipes, Channel


def validate_data(
    data: Annotated[list[Path], Argument(help="Data directories.")],
    decode: Annotated[bool, Option("--decode", help="Also decode all audio and read all features.")] = False,
    allow_pipes: AllowPipes = False,
    channel: Channel = None,
) -> None:
    """Check data directories, and say how to mend what is wrong."""
    import numpy as np

    from sasvkit.audio.checking import unusable_audio
    from sasvkit.kaldi.datadir import MISSING, DataDir
    from sasvkit.kaldi.validation import list_faults

    all_sound = True
    for folder in data:
        directory = DataDir.read(folder, allow_pipes, channel)
        faults = list_faults(directory, decode)
        if decode:
            is_present = directory.signatures(np.arange(len(directory))) != MISSING
            faults += unusable_audio(directory, np.flatnonzero(is_present)).values()
        for fault in faults:
            log(fault)
        if faults:
            all_sound = False
        else:
            noun = "utterance" if len(directory) == 1 else "utterances"
            print(printable(f"{folder}: {len(directory)} {noun}, no faults."))
    if not all_sound:
        raise Exit(2)
