"""Finds the audio of a trial list's entries, in data directories or as files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.experiment.folder import DATA_ROOT
from sasvkit.kaldi.columns import describe_rows, find, strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import Trials, read_enrolments, read_trials
from sasvkit.scoring.pairing import Pairing


@dataclass
class Source:
    """The pairing's utterances `members` are the `rows` of `data`."""

    data: DataDir
    rows: np.ndarray
    members: np.ndarray


def candidate_folders(trials: Path, given: Path | None) -> list[Path]:
    if given:
        return [given]
    if (trials.parent / "wav.scp").is_file():
        return [trials.parent]
    return sorted(path.parent for path in DATA_ROOT.glob("*/wav.scp"))


def pair(trials: Trials, folders: Sequence[Path]) -> Pairing:
    """With the folders' enrolled speakers. A list's own folder may hold `enroll` without any audio."""
    if trials.enrol is None:
        raise SasvkitError(f"{trials.path} needs lines of `enrol test [target|nontarget|spoof]`.")
    lists = [path for folder in folders or [trials.path.parent] if (path := folder / "enroll").is_file()]
    used = set(pc.unique(trials.enrol).to_pylist()) if lists else set()
    enrolments: dict[str, list[str]] = {}
    for path in lists:
        for speaker, utterances in read_enrolments(path).items():
            if speaker in used and enrolments.setdefault(speaker, utterances) != utterances:
                raise SasvkitError(f"{speaker} is enrolled differently in {path} and another set; choose with --data.")
    return Pairing.of(trials, enrolments)


def _as_files(names: pa.Array, members: np.ndarray, trials: Path, base: Path) -> Source:
    def located(name: str) -> str | None:
        paths = (os.path.abspath(folder / name) for folder in (base, trials.parent))
        return next((path for path in paths if os.path.isfile(path) and not path.endswith("|")), None)

    paths = [located(name) for name in names.to_pylist()]
    if missing := [row for row, path in enumerate(paths) if path is None]:
        raise SasvkitError(
            f"{trials}: {len(missing)} ids have no audio or enrolment ({describe_rows([names], np.array(missing))}); "
            "name their data directory with --data, or use paths of audio files."
        )
    ids = strings([quote(name) for name in names.to_pylist()])  # an ark's keys hold no spaces
    return Source(DataDir(trials, ids, pa.array(paths, pa.string())), np.arange(len(ids)), members)


def _sources(pairing: Pairing, sets: Sequence[DataDir]) -> tuple[list[Source], np.ndarray]:
    """Each utterance's first set, and the utterances that no set has."""
    sources: list[Source] = []
    open_places = np.ones(len(pairing.utterances), bool)
    for data in sets:
        rows = find(pairing.utterances, data.ids)
        for earlier in sources:
            shared = np.flatnonzero(rows[earlier.members] >= 0)
            theirs, ours = earlier.rows[shared], rows[earlier.members][shared]
            if clash := next((data[b].id for a, b in zip(theirs, ours) if earlier.data[a] != data[b]), None):
                raise SasvkitError(
                    f"{clash} is other audio in {earlier.data.path} than in {data.path}; choose with --data."
                )
        if len(members := np.flatnonzero((rows >= 0) & open_places)):
            members = members[np.argsort(rows[members])]  # in the set's order, which is the order on disk
            sources.append(Source(data, rows[members], members))
            open_places[members] = False
    return sources, np.flatnonzero(open_places)


def locate(
    trials: Trials, folders: Sequence[Path], base: Path, allow_pipes: bool
) -> tuple[Pairing, list[Source], list[Path]]:
    """The pairing, its audio, and the folders that were needed. Entries that are paths start from `base`."""
    sets = [DataDir.read(folder, allow_pipes) for folder in folders]
    if len(sets) > 1:  # a set that has everything wins over sets that happen to share some ids
        sets = [data for data in sets if find(pair(trials, [data.path]).utterances, data.ids).min() >= 0] or sets
    pairing = pair(trials, [data.path for data in sets])
    sources, rest = _sources(pairing, sets)
    used = [source.data.path for source in sources]
    if len(rest):
        sources.append(_as_files(pairing.utterances.take(rest), rest, trials.path, base))
    return pairing, sources, used


def needed_rows(data: DataDir, trials_only: bool, bonafide_only: bool) -> np.ndarray:
    keep = ~data.spoofed if bonafide_only else np.ones(len(data), bool)
    if trials_only:
        keep &= find(data.ids, pair(read_trials(data.path / "trials"), [data.path]).utterances) >= 0
    if not keep.any():
        raise SasvkitError(f"{data.path} has no such utterances; check its trials and utt2label.")
    return np.flatnonzero(keep)
