from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sasvkit.cli.options import (
    BackboneSource,
    Device,
    Json,
    Precision,
    SpeakersFolder,
    SystemSource,
    print_json,
)


def verify(
    tests: Annotated[list[Path], Argument(help="Recordings to judge.")],
    enroll: Annotated[
        list[Path] | None, Option(help="A recording of the claimed speaker; repeat it for several.")
    ] = None,
    speaker: Annotated[str | None, Option(help="A speaker stored by `sasvkit enroll`.")] = None,
    operating_point: Annotated[
        str, Option(help="strict (1% false accepts on dev), adcf, or for llr bayes.")
    ] = "strict",
    all_scores: Annotated[bool, Option("--all-scores", help="Run ASV even where the CM alone decides.")] = False,
    exp: SystemSource = "exp",
    speakers: SpeakersFolder = None,
    device: Device = "auto",
    precision: Precision = "auto",
    backbone: BackboneSource = None,
    as_json: Json = False,
) -> None:
    """Accept or reject recordings. Exits 0 if all are accepted, 1 if any is rejected, and 2 on an error."""
    from dataclasses import asdict

    from sasvkit import load
    from sasvkit.report.text_table import TextTable

    system = load(exp, device=device, precision=precision, backbone=backbone, speakers=speakers)
    decisions = system.verify(
        tests, enroll or None, speaker=speaker, operating_point=operating_point, all_scores=all_scores
    )
    judge, accepted = system.judge(operating_point), all(decision.accepted for decision in decisions)
    if as_json:
        print_json(
            {
                "accepted": accepted,
                "threshold": judge.threshold,
                **judge.origin,
                "decisions": list(map(asdict, decisions)),
            }
        )
    else:
        rows = [
            [
                it.test,
                "accept" if it.accepted else "reject",
                it.reason,
                *("-" if n is None else f"{n:.4f}" for n in (it.asv, it.cm, it.score)),
            ]
            for it in decisions
        ]
        note = (
            "Threshold {threshold:.4f} for {method}, operating point {operating_point}, fitted on {dev_set}: there it "
            "misses {dev_miss_rate:.1%} of targets and passes {dev_nontarget_rate:.1%} of non-targets and "
            "{dev_spoof_rate:.1%} of spoofs."
        ).format(threshold=judge.threshold, **judge.origin)
        TextTable("Decisions", ["Test", "Decision", "Reason", "ASV", "CM", "Fused"], rows, [note]).show()
    raise Exit(0 if accepted else 1)
