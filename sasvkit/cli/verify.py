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
from sasvkit.cli.recordings import End, Start, finish, recordings


def verify(
    tests: Annotated[list[str], Argument(help="Recordings to judge; - is standard input.")],
    enroll: Annotated[
        list[str] | None, Option(help="A recording of the claimed speaker; repeat it for several.")
    ] = None,
    speaker: Annotated[str | None, Option(help="A speaker stored by `sasvkit enroll`.")] = None,
    operating_point: Annotated[
        str, Option(help="strict (few false accepts, at the rates that `fuse` was given), adcf, or for llr bayes.")
    ] = "strict",
    all_scores: Annotated[bool, Option("--all-scores", help="Run ASV even where the CM alone decides.")] = False,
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
    """Accept or reject recordings. Exits 0 if all are accepted, 1 if any is rejected, and 2 on an error."""
    from sasvkit import load
    from sasvkit.report.decisions import decisions_json, decisions_table

    audio = recordings(tests, start, end)
    enrolment = recordings(enroll) if enroll else None
    system = load(
        exp,
        device=device,
        precision=precision,
        backbone=backbone,
        speakers=speakers,
        allow_code=allow_code,
        keep_pauses=keep_pauses,
    )
    decisions = system.verify(
        audio,
        enrolment,
        speaker=speaker,
        channel=channel,
        operating_point=operating_point,
        all_scores=all_scores,
        keep_going=len(tests) > 1,
    )
    judge = system.judge(operating_point)
    if as_json:
        print_json(decisions_json(decisions, judge))
    else:
        decisions_table(decisions, judge).show()
    finish(decisions, lambda decision: decision.accepted)
