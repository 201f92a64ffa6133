"""The commands under `sasvkit speakers`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument

from sasvkit.base.console import log
from sasvkit.cli.options import Json, SpeakersFolder, SystemSource, print_json


def list_speakers(exp: SystemSource = "exp", speakers: SpeakersFolder = None, as_json: Json = False) -> None:
    """Show the enrolled speakers, and who must enrol again because the model has changed."""
    from sasvkit import load
    from sasvkit.report.text_table import TextTable

    store = load(exp, speakers=speakers).speakers
    listed = store.listing()
    if as_json:
        print_json({"speakers": [asdict(speaker) for speaker in listed]})
        return
    rows = [[own.name, str(own.recordings or "-"), "enrolled" if own.current else "must enrol again"] for own in listed]
    TextTable(f"Speakers in {store.folder}", ["Speaker", "Recordings", "State"], rows).show()


def remove_speaker(
    name: Annotated[str, Argument(help="The speaker's name.")],
    exp: SystemSource = "exp",
    speakers: SpeakersFolder = None,
) -> None:
    """Delete a speaker's name and embeddings, under every version of the model."""
    from sasvkit import load

    store = load(exp, speakers=speakers).speakers
    store.remove(name)
    log(f"Removed {name} from {store.folder}.")
