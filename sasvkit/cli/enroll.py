from pathlib import Path
from typing import Annotated

from typer import Argument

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


def enroll(
    speaker: Annotated[str, Argument(help="The speaker's name, without spaces.")],
    recordings: Annotated[list[Path], Argument(help="Genuine speech of that speaker.")],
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
    """Store a speaker for `verify --speaker`."""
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
    system.enroll(speaker, recordings, overwrite=overwrite, channel=channel)
    log(f"Enrolled {speaker} in {system.speakers.folder} from {len(recordings)} recordings.")
