"""What a task trains on: the utterances of one or more sets, their labels, weights, copies and speeds."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from sasvkit.base.config import VOCODED, Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NO_SPEAKER
from sasvkit.base.records import AugmentRecord
from sasvkit.base.storage import digest, file_digest
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir, augmented_folder
from sasvkit.training.weighted_sets import WeightedSet

LISTS = ("utt2spk", "utt2label", "segments", "trials", "enroll")


def lists_digest(*folders: Path) -> str:
    """It leaves out the audio's paths, so that a corpus may move while a branch trains."""
    return digest([file_digest(folder / name) for folder in folders for name in LISTS])


class Version(NamedTuple):
    """An utterance or one of its copies: a place in `TrainingSet.folders`, and a row of that data directory."""

    folder: int
    row: int


class SpeakerClass(NamedTuple):
    """A class of the speaker loss. At another speed, a speaker counts as another."""

    set_name: str
    speaker: str
    speed: float

    @property
    def voice(self) -> tuple[str, float]:
        return self.speaker, self.speed


@dataclass
class Copies:
    """One kind of augmentation. The rows `rows[starts[r] : starts[r + 1]]` of `data` are copies of original row r."""

    data: DataDir
    probability: float
    rows: np.ndarray
    starts: np.ndarray
    are_vocoded: bool

    @classmethod
    def read(cls, original: DataDir, kind: str, probability: float) -> Copies:
        folder = augmented_folder(original.path, kind)
        remedy = f"run `sasvkit augment {original.path} --kind {kind}` (stage 2)."
        if not (folder / "wav.scp").is_file():
            raise SasvkitError(f"training needs the copies in {folder}; {remedy}")
        record = AugmentRecord.read(folder / "augment.json")  # copies from other tools have none
        if record and record.source != digest(original.signatures(np.arange(len(original)))):
            raise SasvkitError(f"{original.path} has changed since {folder} was made; {remedy}")
        data = DataDir.read(folder, original.allow_pipes)
        original_rows = find(data.column("utt2uniq"), original.ids)
        rows = np.argsort(original_rows, kind="stable")
        starts = original_rows[rows].searchsorted(np.arange(len(original) + 1))
        return cls(data, probability, rows, starts, kind == VOCODED)

    def of(self, row: int) -> np.ndarray:
        return self.rows[self.starts[row] : self.starts[row + 1]]


class Folder(NamedTuple):
    """A data directory that training reads, the rows that it may read there, and the set that it is or copies.

    Its audio is played at `speed`.
    """

    data: DataDir
    rows: np.ndarray
    source: WeightedSet
    speed: float
    is_vocoded: bool = False


@dataclass
class Part:
    """One set's share of a TrainingSet, in which its utterances are numbered from `first_row` on."""

    source: WeightedSet
    first_row: int
    own_rows: np.ndarray  # the rows of its data directory that the task trains on
    copies: list[Copies]
    folder: int  # its place in `TrainingSet.folders`, where its copies follow it, and then the same at each speed

    @property
    def rows(self) -> np.ndarray:
        return self.first_row + self.own_rows

    def folder_at(self, speed_index: int) -> int:
        return self.folder + speed_index * (1 + len(self.copies))


def _number_speakers(sets: Sequence[WeightedSet]) -> tuple[np.ndarray, list[tuple[str, str]]]:
    """Each utterance's speaker number, and each number's set and name.

    Each set has speakers of its own, since two corpora may well use one name for different people.
    """
    numbers = []
    speakers: list[tuple[str, str]] = []
    for source in sets:
        names = source.data.column("utt2spk")
        bona_fide_names = pc.unique(names.filter(~source.data.spoofed)).sort()
        own_numbers = find(names, bona_fide_names)
        numbers.append(np.where(own_numbers < 0, NO_SPEAKER, own_numbers + len(speakers)))
        speakers += [(source.name, name) for name in bona_fide_names.to_pylist()]
    return np.concatenate(numbers), speakers


class TrainingSet:
    """The sets' utterances, one set after another. The task trains on `rows`; other arrays have a value for every row.

    The speakers who have bona fide speech are numbered from 0. `claimed_speakers` has that number for spoofs too, and
    `speakers`, which labels the speaker loss, only for bona fide speech. Both have NO_SPEAKER elsewhere.
    The speaker loss's `classes` are all speakers at the original speed, and then all at each other speed.
    """

    def __init__(self, sets: Sequence[WeightedSet], config: Config) -> None:
        where = " with ".join(str(source.data.path) for source in sets)
        self.spoofed = np.concatenate([source.data.spoofed for source in sets])
        self.weights = np.concatenate([np.full(len(source.data), source.weight) for source in sets])
        if config.task != "asv" and len(np.unique(self.spoofed)) < 2:
            raise SasvkitError(
                f"{where} needs both bona fide and spoofed utterances in utt2label to train a {config.task} branch."
            )

        is_cm = config.task == "cm"
        self.claimed_speakers, names = (np.full(len(self.spoofed), NO_SPEAKER), []) if is_cm else _number_speakers(sets)
        self.speeds = [1.0, *config.training.speeds]
        self.classes = [SpeakerClass(*name, speed) for speed in self.speeds for name in names]
        self.speakers = np.where(self.spoofed, NO_SPEAKER, self.claimed_speakers)
        self.speaker_count = int(self.speakers.max()) + 1
        if not is_cm and self.speaker_count < 2:
            raise SasvkitError(f"{where} has fewer than two speakers with bona fide speech; add more.")

        self.vocoded = config.training.vocoded
        self.parts: list[Part] = []
        self.folders: list[Folder] = []
        for source in sets:
            self._add_part(source, config)
        self.rows = np.concatenate([part.rows for part in self.parts])

    def _add_part(self, source: WeightedSet, config: Config) -> None:
        data = source.data
        first_row = sum(len(part.source.data) for part in self.parts)
        own_rows = np.flatnonzero(~data.spoofed) if config.task == "asv" else np.arange(len(data))
        augmentations = sorted(config.training.augment.items())
        if not data.spoofed.all():
            augmentations.append((VOCODED, self.vocoded))
        all_copies = [Copies.read(data, kind, probability) for kind, probability in augmentations if probability]
        self.parts.append(Part(source, first_row, own_rows, all_copies, len(self.folders)))
        for speed in self.speeds:
            self.folders.append(Folder(data, own_rows, source, speed))
            self.folders += [
                Folder(copies.data, copies.rows, source, speed, copies.are_vocoded) for copies in all_copies
            ]

    def balanced_weights(self) -> tuple[float, float]:
        """The weights of bona fide and spoofed speech that make the two classes count equally, as they are drawn."""
        bona_fide = self.weights[~self.spoofed].sum()
        vocoded = self.vocoded * bona_fide
        spoofs_per_bona_fide = float((self.weights[self.spoofed].sum() + vocoded) / (bona_fide - vocoded))
        return spoofs_per_bona_fide or 1.0, 1.0

    def _part_of(self, row: int) -> Part:
        return self.parts[bisect_right(self.parts, row, key=lambda part: part.first_row) - 1]

    def name_of(self, version: Version) -> str:
        folder = self.folders[version.folder]
        return folder.source.prefix + folder.data.ids[version.row].as_py()

    def original(self, row: int, speed_index: int = 0) -> Version:
        part = self._part_of(row)
        return Version(part.folder_at(speed_index), int(row - part.first_row))

    def is_spoof(self, row: int, version: Version) -> bool:
        return bool(self.spoofed[row] or self.folders[version.folder].is_vocoded)

    def class_of(self, row: int, version: Version) -> int:
        """The label for the speaker loss."""
        speaker = NO_SPEAKER if self.is_spoof(row, version) else int(self.speakers[row])
        speed_index = self.speeds.index(self.folders[version.folder].speed)
        return speaker if speaker == NO_SPEAKER else speaker + speed_index * self.speaker_count

    def versions(self, row: int) -> list[Version]:
        """The utterance and all its copies, at every speed."""
        versions = []
        for speed_index in range(len(self.speeds)):
            original = self.original(row, speed_index)
            versions.append(original)
            for folder, copies in enumerate(self._part_of(row).copies, start=original.folder + 1):
                versions += [Version(folder, int(copy)) for copy in copies.of(original.row)]
        return versions

    def draw_version(self, row: int, rng: np.random.Generator) -> Version:
        """The utterance or a copy. Unless it is vocoded, every class has the same chance of each augmentation."""
        speed_index = int(rng.integers(len(self.speeds))) if len(self.speeds) > 1 else 0
        original = self.original(row, speed_index)
        is_vocoded = bool(self.vocoded and not self.spoofed[row] and rng.random() < self.vocoded)
        chance = rng.random()
        for folder, copies in enumerate(self._part_of(row).copies, start=original.folder + 1):
            if copies.are_vocoded != is_vocoded:
                continue
            chance -= 1 if is_vocoded else copies.probability
            if chance < 0:
                candidates = copies.of(original.row)
                return Version(folder, int(rng.choice(candidates))) if len(candidates) else original
        return original
