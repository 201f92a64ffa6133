"""The `evaluate-cm` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.cli.options import (
    EXP,
    AllowCode,
    AllowPipes,
    BackboneSource,
    Branches,
    Channel,
    Compile,
    Device,
    Json,
    Precision,
    SystemSource,
    print_json,
)


def evaluate_cm(
    data: Annotated[list[Path], Argument(help="Data directories, each with cm_trials or utt2label.")],
    branches: Branches = None,
    exp: SystemSource = str(EXP),
    output: Annotated[Path | None, Option(help="Also write the scores, as BRANCH/SET.txt in this folder.")] = None,
    channel: Channel = None,
    device: Device = "auto",
    precision: Precision = "auto",
    compile: Compile = None,
    backbone: BackboneSource = None,
    allow_pipes: AllowPipes = False,
    allow_code: AllowCode = False,
    as_json: Json = False,
) -> None:
    """Score every CM, or the named ones, on several test sets, and print the cross-corpus table."""
    from sasvkit.branches.options import ModelOptions
    from sasvkit.report.cross_corpus import cross_corpus_tables
    from sasvkit.stages import evaluate_cm as stage

    models = ModelOptions(device, precision, compile, tuple(backbone or ()), allow_code)
    results = stage.evaluate_cm(exp, branches, data, models, stage.CmOptions(output, channel, allow_pipes))
    if as_json:
        print_json({"results": [{"system": branch, **result.as_json()} for branch, result in results.items()]})
    else:
        for table in cross_corpus_tables(results):
            table.show()
