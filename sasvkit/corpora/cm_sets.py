"""What the corpora for a countermeasure alone share. Each gives one set, with `cm_trials` and no speaker trials."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from sasvkit.audio.read import audio_files
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.corpora.names import as_id
from sasvkit.corpora.sets import CorpusSet, Request

_SETS_OF_A_RECIPE = ("train", "dev", "eval")
_SET_NAME = re.compile(r"\w[\w.-]*")


def cm_set(
    request: Request, default_name: str, source: Path, utterances: pd.DataFrame, subset: str | None = None
) -> CorpusSet:
    """`utterances` has id, path and label, and perhaps speaker, attack and codec."""
    utterances = utterances.assign(id=utterances.id.map(as_id))
    # As in Kaldi, an utterance whose speaker is unknown is its own speaker.
    utterances["speaker"] = utterances.speaker.map(as_id) if "speaker" in utterances else utterances.id
    if "attack" in utterances:
        utterances["attack"] = utterances.attack.map(as_id).where(utterances.label == "spoof", "bonafide")
    if "codec" in utterances:
        utterances["codec"] = utterances.codec.map(as_id)
    name = _set_name(request.name, default_name)
    cm_trials = utterances[["id", "label"]].sort_values("id")
    origin = f"{source}, subset {subset}" if subset else str(source)
    return CorpusSet(name, source, utterances, cm_trials=cm_trials, origin=origin)


def of_subset(utterances: pd.DataFrame, subset: str | None, protocol: Path) -> pd.DataFrame:
    """The utterances of one subset, or all if `subset` is None."""
    if subset is None:
        return utterances
    if "subset" not in utterances:
        raise SasvkitError(f"{protocol} has no subset column, so it has no subset '{subset}'.")
    members = utterances[utterances.subset == subset]
    if members.empty:
        known = ", ".join(sorted(utterances.subset.unique()))
        raise SasvkitError(f"{protocol} has no subset '{subset}'; with --subset, choose one of: {known}.")
    return members.reset_index(drop=True)


def _set_name(given: str | None, default: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", default).strip("-.") if given is None else given
    if not _SET_NAME.fullmatch(name):
        raise SasvkitError(f"'{name}' cannot name a set; give --name with letters, digits, '-', '_' and '.' only.")
    if name.lower() in _SETS_OF_A_RECIPE:
        raise SasvkitError(f"'{name}' is kept for a recipe's own set; give this one another name with --name.")
    return name


def find_audio(names: pd.Series, folders: Sequence[Path], protocol: Path, remedy: str) -> list[str]:
    """The path of each recording that a protocol names by its file name or its path.

    A relative path starts from one of the `folders`. Like a file name, it may leave out the file's suffix.
    """
    by_path: dict[str, list[str]] = {}
    by_file_name: dict[str, list[str]] = {}
    for folder in folders:
        for file in audio_files(folder, report_skipped=False):
            path = f"{folder}/{file}"
            for name in (file, os.path.splitext(file)[0]):
                by_path.setdefault(name, []).append(path)
                if "/" in name:
                    by_file_name.setdefault(name.rpartition("/")[2], []).append(path)

    paths, missing = [], []
    for name in names.tolist():
        if os.path.isabs(name):
            matches = [name] if os.path.isfile(name) else None
        else:
            matches = by_path.get(name.removeprefix("./")) or by_file_name.get(name)
        if not matches:
            missing.append(name)
        elif len(matches) > 1:
            raise SasvkitError(
                f"{protocol}: '{name}' may be {matches[0]} or {matches[1]}; "
                "give a folder with only one of them with --audio."
            )
        else:
            paths.append(matches[0])
    if missing:
        raise SasvkitError(
            f"{protocol}: {len(missing)} of its {len(names)} utterances have no audio in "
            f"{first_few(map(str, folders))} ({first_few(missing)}); {remedy}."
        )
    return paths
