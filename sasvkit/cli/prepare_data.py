"""The `prepare-data` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sasvkit.cli.options import Overwrite
from sasvkit.corpora import CORPORA


def prepare_data(
    corpus: Annotated[str, Argument(help=f"One of {', '.join(CORPORA)}.")],
    root: Annotated[Path, Argument(help="The corpus's folder, or for cm-protocol its file.")],
    output: Annotated[Path, Option(help="Where the sets' folders go.")] = Path("data"),
    dev_share: Annotated[
        float | None, Option(min=0, max=1, help="folder, voxceleb: the share of speakers held out for dev.")
    ] = None,
    eval_share: Annotated[
        float | None, Option(min=0, max=1, help="folder: the share of speakers held out for eval.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, help="folder, voxceleb: the seed of the split and the trials.")] = None,
    trials: Annotated[Path | None, Option(help="voxceleb: an official trial list, which becomes eval.")] = None,
    name: Annotated[str | None, Option(help="Corpora for a CM alone: the name of the one set.")] = None,
    audio: Annotated[
        Path | None, Option(help="Corpora with a CM protocol: the audio's folder, if it lies elsewhere.")
    ] = None,
    label: Annotated[str | None, Option(help="cm-folder: bonafide or spoof, if all audio is of one class.")] = None,
    subset: Annotated[str | None, Option(help="A CM protocol's subset. For ASVspoof 2021, eval if unset.")] = None,
    trim_silence: Annotated[
        bool, Option("--trim-silence", help="Leave out the silence before and after each utterance's speech.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Stage 1: turn a corpus into Kaldi data directories."""
    from sasvkit.corpora.sets import Request
    from sasvkit.report.text_table import TextTable
    from sasvkit.stages.prepare_data import prepare

    request = Request(
        root, output, overwrite, dev_share, eval_share, seed, trials, name, audio, label, subset, trim_silence
    )
    rows = []
    for prepared in prepare(corpus, request):
        rows.append([str(prepared.folder), str(prepared.utterances), str(prepared.speakers), str(prepared.trials)])
    TextTable("Prepared", ["Set", "Utterances", "Speakers", "Trials"], rows).show()
