from typing import Annotated

from typer import Argument, Option

from sasvkit.base.console import log
from sasvkit.cli.options import (
    AllowCode,
    BackboneSource,
    Channel,
    Device,
    KeepPauses,
    Overwrite,
    Precision,
    SpeakersFolder,
    SystemSource,
)
from sasvkit.cli.recordings import End, Start, recordings


def enroll(
    speaker: Annotated[str, Argument(help="The speaker's name, without spaces.")],
    audio: Annotated[list[str], Argument(help="Genuine speech of that speaker; - is standard input.")],
    add: Annotated[bool, Option("--add", help="Add the recordings to those of an enrolled speaker.")] = False,
    start: Start = 0,
    end: End = None,
    channel: Channel = None,
    keep_pauses: KeepPauses = False,
    exp: SystemSource = "exp",
    speakers: SpeakersFolder = None,
    overwrite: Overwrite = False,
    device: Device = "auto",
    precision: Precision = "auto",
    backbone: BackboneSource = None,
    allow_code: AllowCode = False,
) -> None:
    """Store a speaker for `verify --speaker` and `identify`."""
    from sasvkit import load

    system = load(
        exp,
        device=device,
        precision=precision,
        backbone=backbone,
        speakers=speakers,
        allow_code=allow_code,
        keep_pauses=keep_pauses,
    )
    system.enroll(speaker, recordings(audio, start, end), overwrite=overwrite, add=add, channel=channel)
    log(f"Enrolled {speaker} in {system.speakers.folder} from {len(audio)}{' more' if add else ''} recordings.")
