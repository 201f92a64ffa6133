"""All lists of a data directory at once, for the commands that make one set out of others."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.labels import TRIAL_LABELS, UTTERANCE_LABELS
from sasvkit.base.records import FeaturesStamp
from sasvkit.kaldi.ark import read_scp
from sasvkit.kaldi.columns import describe_rows, find, refuse_duplicates, strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.tables import read_keyed, read_table
from sasvkit.kaldi.text import read_blocks
from sasvkit.kaldi.trials import Trials, read_enrolments, read_trials
from sasvkit.kaldi.writing import Lists, grouped, write_lists

FEATURES_STAMP = ".feats.json"
_OTHER_LISTS = ("spk2utt", "enroll", "trials")
_NOT_MISSED = (".ark", ".ark.index", "augment.json")  # lists point at the arks, and the record is of the source alone


class KeyedBy(Enum):
    """What the first column of a list names."""

    UTTERANCE = auto()
    RECORDING = auto()  # without a segments file, each utterance is a recording
    SPEAKER = auto()


def keyed_by(name: str) -> KeyedBy | None:
    """None for any other file, such as the backup utt2spk.old."""
    if name in _OTHER_LISTS:
        return None
    if re.fullmatch(r"wav\.scp|reco2[\w-]+", name):
        return KeyedBy.RECORDING
    if re.fullmatch(r"cmvn\.scp|spk2[\w-]+", name):
        return KeyedBy.SPEAKER
    if re.fullmatch(r"segments|text|cm_trials|feats\.scp|vad\.scp|utt2[\w-]+", name):
        return KeyedBy.UTTERANCE
    return None


def _visible_files(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("[!.]*") if path.is_file())


def _is_list(name: str) -> bool:
    return name in _OTHER_LISTS or keyed_by(name) is not None


@dataclass
class KeyedList:
    """The columns of a list whose first column is a key."""

    columns: list[pa.Array]

    @property
    def keys(self) -> pa.Array:
        return self.columns[0]

    @property
    def values(self) -> pa.Array:
        return self.columns[1]

    def take(self, rows: np.ndarray) -> KeyedList:
        return KeyedList([column.take(rows) for column in self.columns])

    def only(self, keys: pa.Array) -> KeyedList:
        return self.take(np.flatnonzero(find(self.keys, keys) >= 0))

    @classmethod
    def concatenated(cls, parts: Iterable[KeyedList]) -> KeyedList:
        return cls([pa.concat_arrays(pieces) for pieces in zip(*(part.columns for part in parts))])


def _read_transcripts(path: Path) -> KeyedList:
    """Unlike the values of other lists, a transcript may be empty, and its commas and quotes are its own."""
    keys, transcripts = [], []
    for block in read_blocks(path):
        for _, line in block.entries():
            key, *rest = line.split(maxsplit=1)
            keys.append(key)
            transcripts.append("".join(rest))
    refuse_duplicates([strings(keys)], lambda _: str(path), "ids")
    return KeyedList([strings(keys), strings(transcripts)])


def _read_list(data: DataDir, name: str) -> KeyedList:
    path = data.path / name
    if name == "text":
        return _read_transcripts(path)
    if name == "segments":
        table = read_table(path, "key recording start end")
        return KeyedList([table[column] for column in ("key", "recording", "start", "end")])
    if name in ("utt2label", "cm_trials"):
        table = read_table(path, "key cm_label")
        refuse_duplicates([table["key"]], table.where, "ids")
        return KeyedList([table["key"], strings(UTTERANCE_LABELS).take(table.codes("cm_label"))])
    if name == "utt2spk":
        table = read_table(path, "key value")
        refuse_duplicates([table["key"]], table.where, "ids")
    else:
        table = read_scp(path) if name.endswith(".scp") and name != "wav.scp" else read_keyed(path)
    return KeyedList([table["key"], table["value"]])


def _require_utterances(data: DataDir, name: str, listed: KeyedList) -> None:
    """Refuse a list that names an utterance without audio, or a utt2* list that lacks one."""
    path = data.path / name
    stray = np.flatnonzero(find(listed.keys, data.ids) < 0)
    if len(stray):
        examples = describe_rows([listed.keys], stray)
        raise SasvkitError(f"{path}: {len(stray)} ids have no audio ({examples}); remove them or add them to wav.scp.")
    missing = np.flatnonzero(find(data.ids, listed.keys) < 0)
    if len(missing) and name.startswith("utt2"):
        examples = describe_rows([data.ids], missing)
        raise SasvkitError(
            f"{path} lacks {len(missing)} utterances ({examples}); add them, or remove them from wav.scp."
        )


def _read_enrolments(data: DataDir) -> KeyedList:
    enrolments = read_enrolments(data.path / "enroll")
    speakers = [speaker for speaker, utterances in enrolments.items() for _ in utterances]
    members = [utterance for utterances in enrolments.values() for utterance in utterances]
    return KeyedList([strings(speakers), strings(members)])


def _trial_columns(trials: Trials) -> list[pa.Array]:
    """The columns of a trial list. Only one with more than ids and labels starts with a header."""
    columns = {"enrol": trials.keys[0], "test": trials.test}
    if trials.labels is not None:
        columns["label"] = strings(TRIAL_LABELS).take(trials.labels)
    further = {name: column for name, column in (trials.conditions | trials.extras).items() if name not in columns}
    if further:
        columns = {name: pa.concat_arrays([strings([name]), cells]) for name, cells in (columns | further).items()}
    needs_tabs = further or any(pc.any(pc.match_substring(ids, " ")).as_py() for ids in trials.keys)
    if not needs_tabs:
        return list(columns.values())
    return [pc.binary_join_element_wise(*columns.values(), "\t")]


@dataclass
class Contents:
    """`lists` are those of `keyed_by`. `enrolments` has a row for each utterance of each enrolled speaker.

    `has_own_features` says that sasvkit wrote feats.scp, so that `extract` may replace it.
    """

    lists: dict[str, KeyedList]
    enrolments: KeyedList | None
    trials: Trials | None
    has_own_features: bool

    @classmethod
    def read(cls, data: DataDir) -> Contents:
        if not data.has("utt2spk"):
            path = data.path / "utt2spk"
            raise SasvkitError(f"{path} does not exist; write one `utterance speaker` line for each utterance.")
        files = _visible_files(data.path)
        lists = {name: _read_list(data, name) for name in files if keyed_by(name)}
        for name, listed in lists.items():
            if keyed_by(name) is KeyedBy.UTTERANCE:
                _require_utterances(data, name, listed)
        others = [name for name in files if not _is_list(name) and not name.endswith(_NOT_MISSED)]
        if others:
            log(f"{data.path}: {len(others)} files are no known lists and are not copied ({first_few(others)}).")
        enrolments = _read_enrolments(data) if data.has("enroll") else None
        trials = read_trials(data.path / "trials", option=None) if data.has("trials") else None
        return cls(lists, enrolments, trials, data.has(FEATURES_STAMP))

    @property
    def utterances(self) -> pa.Array:
        return self.lists["utt2spk"].keys

    @property
    def speakers(self) -> pa.Array:
        return pc.unique(self.lists["utt2spk"].values)

    @property
    def enrolled(self) -> pa.Array:
        return pc.unique(self.enrolments.keys) if self.enrolments else strings([])

    def ids(self, kind: KeyedBy | None) -> pa.Array:
        """All that a list of that kind is expected to name."""
        if kind is KeyedBy.SPEAKER:
            return self.speakers
        return self.lists["wav.scp"].keys if kind is KeyedBy.RECORDING else self.utterances

    def _files(self) -> Lists:
        files: Lists = {}
        for name, listed in self.lists.items():
            files[name] = listed.take(pc.sort_indices(listed.keys).to_numpy()).columns
        files["spk2utt"] = grouped(self.lists["utt2spk"].values, self.utterances)
        if self.enrolments and len(self.enrolments.keys):
            files["enroll"] = grouped(self.enrolments.keys, self.enrolments.values)
        if self.trials:
            files["trials"] = _trial_columns(self.trials)
        return {name: columns for name, columns in files.items() if len(columns[0])}  # no reader takes an empty list

    def write(self, folder: Path, origin: str, overwrite: bool) -> None:
        """Lists that are in the folder and not among these would contradict them, so they go too."""
        files = self._files()
        obsolete = [name for name in _visible_files(folder) if _is_list(name) and name not in files]
        write_lists(folder, files, overwrite, origin, obsolete)
        if self.has_own_features and "feats.scp" in files:
            FeaturesStamp().write(folder / FEATURES_STAMP)
        elif "feats.scp" in files:
            (folder / FEATURES_STAMP).unlink(missing_ok=True)

    def describe(self) -> str:
        counts = f"{len(self.utterances)} utterances of {len(self.speakers)} speakers"
        return f"{counts}, {len(self.trials)} trials" if self.trials else counts


def check_destination(destination: Path, sources: Iterable[Path]) -> None:
    if destination.exists() and not destination.is_dir():
        raise SasvkitError(f"{destination} is a file; give a folder for the new set.")
    for source in sources:
        if destination.resolve() == source.resolve():
            raise SasvkitError(f"{destination} is also a source, which is never changed; give a new folder.")
    # Lists are written through links, so a link would let the new set change the one that it points into.
    links = [name for name in _visible_files(destination) if _is_list(name) and (destination / name).is_symlink()]
    if links:
        raise SasvkitError(f"{destination} holds links to other lists ({first_few(links)}); give a new folder.")
