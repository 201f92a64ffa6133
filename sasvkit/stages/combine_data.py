"""`combine-data`: one data directory with the utterances, speakers and trials of several."""

import re
from collections.abc import Sequence
from pathlib import Path

from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.combining import Sources, combine, with_prefixes
from sasvkit.kaldi.contents import Contents, check_destination
from sasvkit.kaldi.datadir import DataDir


def _prefixes(folders: Sequence[Path]) -> list[str]:
    """Each folder's name. If two have the same, all get their place in the command too."""
    names = [re.sub(r"[^\w-]", "_", folder.resolve().name) for folder in folders]
    if len(set(names)) < len(names):
        names = [f"{name}{number}" for number, name in enumerate(names, 1)]
    return [f"{name}-" for name in names]


def combine_data(
    destination: Path,
    folders: Sequence[Path],
    prefix: bool = False,
    same_speakers: bool = False,
    overwrite: bool = False,
) -> Contents:
    """With `prefix`, every id starts with its folder's name, except the speakers' if they are the `same_speakers`."""
    check_destination(destination, folders)
    resolved = [folder.resolve() for folder in folders]
    for folder in folders:
        if resolved.count(folder.resolve()) > 1:
            raise SasvkitError(f"{folder} is named twice; name it once. To weigh it, train with --train {folder}:2.")
    sources: Sources = {folder: Contents.read(DataDir.read(folder)) for folder in folders}
    origin = " and ".join(map(str, resolved))
    if prefix:
        sources = with_prefixes(sources, _prefixes(folders), same_speakers)
        origin += " with --prefix --same-speakers" if same_speakers else " with --prefix"
    combined = combine(sources, same_speakers)
    combined.write(destination, origin, overwrite)
    return combined
