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
from sasvkit.kaldi.tables import read_table
from sasvkit.kaldi.trials import Trials, read_enrolments
from sasvkit.kaldi.writing import may_repeat_ids
from sasvkit.scoring.pairing import Pairing


@dataclass
class AudioSource:
    """Of some list of utterances, those at the positions `members` are the `rows` of `data`."""

    data: DataDir
    rows: np.ndarray
    members: np.ndarray

    @classmethod
    def of(cls, data: DataDir, rows: np.ndarray) -> AudioSource:
        """The source of a list whose utterances all are in `data`."""
        return cls(data, rows, np.arange(len(rows)))


@dataclass
class Located:
    """A trial list's pairing, the audio of its utterances, and the data directories that hold some of it."""

    pairing: Pairing
    sources: list[AudioSource]
    folders: list[Path]


def is_a_set(folder: Path) -> bool:
    return (folder / "wav.scp").is_file()


def candidate_folders(trials: Path, given: Path | None) -> list[Path]:
    if given:
        return [given]
    if is_a_set(trials.parent):
        return [trials.parent]
    sets = sorted(path.parent for path in DATA_ROOT.glob("*/wav.scp"))
    return [folder for folder in sets if not may_repeat_ids(folder)]


def enrolment_lists(trials: Path, folders: Sequence[Path]) -> list[Path]:
    """Where enrolled speakers may be listed. A trial list's own folder may hold `enroll` without any audio."""
    return [folder / "enroll" for folder in folders or [trials.parent]]


def pair(trials: Trials, folders: Sequence[Path]) -> Pairing:
    """The trials' pairing, with the folders' enrolled speakers."""
    if trials.enrol is None:
        raise SasvkitError(f"{trials.path} needs lines of `enrol test [target|nontarget|spoof]`.")
    lists = [path for path in enrolment_lists(trials.path, folders) if path.is_file()]
    claimed = set(pc.unique(trials.enrol).to_pylist()) if lists else set()
    enrolments: dict[str, list[str]] = {}
    for path in lists:
        for speaker, utterances in read_enrolments(path).items():
            if speaker not in claimed:
                continue
            if enrolments.get(speaker, utterances) != utterances:
                raise SasvkitError(f"{speaker} is enrolled differently in {path} and another set; choose with --data.")
            enrolments[speaker] = utterances
    return Pairing.of(trials, enrolments)


def _find_file(name: str, folders: Sequence[Path]) -> str | None:
    for folder in folders:
        path = os.path.abspath(folder / name)
        if (
            os.path.exists(path) and not os.path.isdir(path) and not path.endswith("|")
        ):  # such a name would be run as a command
            return path
    return None


def _as_files(names: pa.Array, members: np.ndarray, trials: Path, base: Path, channel: int | None) -> AudioSource:
    paths = [_find_file(name, [base, trials.parent]) for name in names.to_pylist()]
    missing = np.flatnonzero([path is None for path in paths])
    if len(missing):
        raise SasvkitError(
            f"{trials}: {len(missing)} ids have no audio or enrolment ({describe_rows([names], missing)}); "
            "name their data directory with --data, or use paths of audio files."
        )
    ids = strings([quote(name) for name in names.to_pylist()])  # an ark's keys hold no spaces
    data = DataDir(trials, ids, pa.array(paths, pa.string()), channel=channel)
    return AudioSource(data, np.arange(len(ids)), members)


def _refuse_other_audio(earlier: AudioSource, data: DataDir, rows: np.ndarray) -> None:
    """`rows` has the row in `data` of each utterance, or -1."""
    later_rows = rows[earlier.members]
    shared = later_rows >= 0
    for earlier_row, row in zip(earlier.rows[shared], later_rows[shared]):
        if earlier.data[earlier_row] != data[row]:
            raise SasvkitError(
                f"{data[row].id} is other audio in {earlier.data.path} than in {data.path}; choose with --data."
            )


def _find_in_sets(utterances: pa.Array, sets: Sequence[DataDir]) -> tuple[list[AudioSource], np.ndarray]:
    """Each utterance's first set, and the positions of the utterances that no set has."""
    sources: list[AudioSource] = []
    unfound = np.ones(len(utterances), bool)
    for data in sets:
        rows = find(utterances, data.ids)
        for earlier in sources:
            _refuse_other_audio(earlier, data, rows)
        members = np.flatnonzero((rows >= 0) & unfound)
        if len(members):
            members = members[np.argsort(rows[members])]  # in the set's order, which is the order on disk
            sources.append(AudioSource(data, rows[members], members))
            unfound[members] = False
    return sources, np.flatnonzero(unfound)


def _holds_all(data: DataDir, trials: Trials) -> bool:
    utterances = pair(trials, [data.path]).utterances
    return bool((find(utterances, data.ids) >= 0).all())


def locate(trials: Trials, folders: Sequence[Path], base: Path, allow_pipes: bool, channel: int | None) -> Located:
    """An entry that no folder has is taken for a file's path, from `base` or from the list's own folder."""
    sets = [DataDir.read(folder, allow_pipes, channel) for folder in folders]
    if len(sets) > 1:  # a set that has everything wins over sets that happen to share some ids
        sets = [data for data in sets if _holds_all(data, trials)] or sets
    pairing = pair(trials, [data.path for data in sets])
    sources, unfound = _find_in_sets(pairing.utterances, sets)
    used = [source.data.path for source in sources]
    if len(unfound):
        sources.append(_as_files(pairing.utterances.take(unfound), unfound, trials.path, base, channel))
    return Located(pairing, sources, used)


def locate_cm_trials(path: Path, data: DataDir) -> AudioSource:
    """The audio of the utterances in a set's list for the CM alone."""
    ids = read_table(path, "test cm_label")["test"]
    rows = find(ids, data.ids)
    missing = np.flatnonzero(rows < 0)
    if len(missing):
        raise SasvkitError(
            f"{path}: {len(missing)} ids have no audio ({describe_rows([ids], missing)}); "
            "add them to wav.scp, or remove them."
        )
    return AudioSource.of(data, np.unique(rows))


def locate_cohort(data: DataDir) -> AudioSource:
    return AudioSource.of(data, np.flatnonzero(~data.spoofed))
