from typing import Annotated

from typer import Argument, Option

from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import (
    AllowCode,
    BackboneSource,
    Channel,
    Device,
    Json,
    KeepPauses,
    Precision,
    SystemSource,
    print_json,
)
from sasvkit.cli.recordings import End, Start, finish, recordings, with_folders_opened


def detect(
    tests: Annotated[list[str], Argument(help="Recordings or folders of them; - is standard input.")],
    threshold: Annotated[float | None, Option(help="The CM score to exceed, if not the system's own.")] = None,
    start: Start = 0,
    end: End = None,
    channel: Channel = None,
    keep_pauses: KeepPauses = False,
    exp: SystemSource = "exp",
    device: Device = "auto",
    precision: Precision = "auto",
    backbone: BackboneSource = None,
    allow_code: AllowCode = False,
    as_json: Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV instead of a table.")] = False,
) -> None:
    """Say whether recordings are genuine. Exits 0 if all are, 1 if any is spoofed, and 2 on an error."""
    from sasvkit import load
    from sasvkit.report import table_files
    from sasvkit.report.detections import detections_json, detections_table

    if as_json and as_csv:
        raise SasvkitError("--json and --csv are two forms of one result; give only one.")
    audio = recordings(with_folders_opened(tests), start, end)
    system = load(
        exp, device=device, precision=precision, backbone=backbone, allow_code=allow_code, keep_pauses=keep_pauses
    )
    detections = system.screen(audio, threshold=threshold, channel=channel, keep_going=True)
    detector = system.detector(threshold)
    if as_json:
        print_json(detections_json(detections, detector))
    elif as_csv:
        print(table_files.as_csv(detections_table(detections, detector)), end="")
    else:
        detections_table(detections, detector).show()
    finish(detections, lambda detection: detection.genuine)
