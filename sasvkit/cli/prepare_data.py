from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.cli.options import (
    Overwrite,
)


def prepare_data(
    corpus: Annotated[str, Argument(help="spoofceleb, asvspoof5, asvspoof2019, voxceleb or folder.")],
    root: Annotated[Path, Argument(help="The corpus's folder.")],
    output: Annotated[Path, Option(help="Where the sets' folders go.")] = Path("data"),
    dev_share: Annotated[
        float | None, Option(min=0, max=1, help="folder, voxceleb: speakers held out for dev.")
    ] = None,
    eval_share: Annotated[float | None, Option(min=0, max=1, help="folder: speakers held out for eval.")] = None,
    seed: Annotated[int | None, Option(min=0, help="folder, voxceleb: for the splits and trials.")] = None,
    trials: Annotated[Path | None, Option(help="voxceleb: an official trial list, which becomes eval.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Stage 1: turn a corpus into Kaldi data directories."""
    from sasvkit.report.text_table import TextTable
    from sasvkit.stages.prepare_data import prepare

    rows = prepare(
        corpus, root, output, overwrite, dev_share=dev_share, eval_share=eval_share, seed=seed, trials=trials
    )
    TextTable("Prepared", ["Set", "Utterances", "Speakers", "Trials"], [list(map(str, row)) for row in rows]).show()
