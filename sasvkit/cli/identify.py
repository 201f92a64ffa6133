from typing import Annotated

from typer import Argument, Option

from sasvkit.cli.options import (
    AllowCode,
    BackboneSource,
    Channel,
    Device,
    Json,
    KeepPauses,
    Precision,
    SpeakersFolder,
    SystemSource,
    print_json,
)
from sasvkit.cli.recordings import End, Start, finish, recordings, with_folders_opened


def identify(
    tests: Annotated[list[str], Argument(help="Recordings or folders of them; - is standard input.")],
    top: Annotated[int, Option(min=1, max=1000, help="How many speakers to rank.")] = 5,
    start: Start = 0,
    end: End = None,
    channel: Channel = None,
    keep_pauses: KeepPauses = False,
    exp: SystemSource = "exp",
    speakers: SpeakersFolder = None,
    device: Device = "auto",
    precision: Precision = "auto",
    backbone: BackboneSource = None,
    allow_code: AllowCode = False,
    as_json: Json = False,
) -> None:
    """Find recordings' speakers among the enrolled. Exits 0 if all are found, 1 if any is not, and 2 on an error."""
    from sasvkit import load
    from sasvkit.report.identifications import identifications_json, identifications_table

    audio = recordings(with_folders_opened(tests), start, end)
    system = load(
        exp,
        device=device,
        precision=precision,
        backbone=backbone,
        speakers=speakers,
        allow_code=allow_code,
        keep_pauses=keep_pauses,
    )
    results = system.identify(audio, top=top, channel=channel, keep_going=True)
    if as_json:
        print_json(identifications_json(results, system.speakers.count()))
    else:
        identifications_table(results, system.speakers.count(), system.judge()).show()
    finish(results, lambda result: result.speaker is not None)
