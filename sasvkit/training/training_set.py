"""What a task trains on: the utterances, their labels and their augmented copies."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from sasvkit.base.config import Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NO_SPEAKER
from sasvkit.base.records import AugmentRecord
from sasvkit.base.storage import digest, file_digest
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir, augmented_folder

LISTS = ("utt2spk", "utt2label", "segments", "trials", "enroll")
ORIGINALS = 0  # the place of the original data directory in `TrainingSet.folders`


def lists_digest(*folders: Path) -> str:
    """It leaves out the audio's paths, so that a corpus may move while a branch trains."""
    return digest([file_digest(folder / name) for folder in folders for name in LISTS])


class Version(NamedTuple):
    """An utterance or one of its copies: a place in `TrainingSet.folders`, and a row of that data directory."""

    folder: int
    row: int


@dataclass
class Copies:
    """One kind of augmentation. The rows `rows[starts[r] : starts[r + 1]]` of `data` are copies of original row r."""

    data: DataDir
    probability: float
    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def read(cls, original: DataDir, kind: str, probability: float) -> "Copies":
        folder = augmented_folder(original.path, kind)
        remedy = f"run `sasvkit augment {original.path} --kind {kind}` (stage 2)."
        if not (folder / "wav.scp").is_file():
            raise SasvkitError(f"training.augment needs the copies in {folder}; {remedy}")
        record = AugmentRecord.read(folder / "augment.json")  # copies from other tools have none
        if record and record.source != digest(original.signatures(np.arange(len(original)))):
            raise SasvkitError(f"{original.path} has changed since {folder} was made; {remedy}")
        data = DataDir.read(folder, original.allow_pipes)
        original_rows = find(data.column("utt2uniq"), original.ids)
        rows = np.argsort(original_rows, kind="stable")
        starts = original_rows[rows].searchsorted(np.arange(len(original) + 1))
        return cls(data, probability, rows, starts)

    def of(self, row: int) -> np.ndarray:
        return self.rows[self.starts[row] : self.starts[row + 1]]


class TrainingSet:
    """`rows` are the rows of `data` that the task trains on. The other arrays have a value for every row.

    The speakers who have bona fide speech are numbered from 0. `claimed_speakers` has that number for spoofs too, and
    `speakers`, which labels the speaker loss, only for bona fide speech. Both have NO_SPEAKER elsewhere.
    """

    def __init__(self, data: DataDir, config: Config) -> None:
        self.data = data
        self.spoofed = data.spoofed
        self.rows = np.flatnonzero(~self.spoofed) if config.task == "asv" else np.arange(len(data))
        if config.task != "asv" and len(np.unique(self.spoofed)) < 2:
            raise SasvkitError(
                f"{data.path} needs both bona fide and spoofed utterances in utt2label to train a {config.task} branch."
            )

        self.claimed_speakers = np.full(len(data), NO_SPEAKER) if config.task == "cm" else self._number_speakers()
        self.speakers = np.where(self.spoofed, NO_SPEAKER, self.claimed_speakers)
        self.speaker_count = int(self.speakers.max()) + 1
        if config.task != "cm" and self.speaker_count < 2:
            raise SasvkitError(f"{data.path} has fewer than two speakers with bona fide speech; add more.")

        augmentations = sorted(config.training.augment.items())
        self.copies = [Copies.read(data, kind, probability) for kind, probability in augmentations if probability]
        self.folders = [data, *(copies.data for copies in self.copies)]

    def _number_speakers(self) -> np.ndarray:
        names = self.data.column("utt2spk")
        bona_fide_names = pc.unique(names.filter(~self.spoofed)).sort()
        return find(names, bona_fide_names)

    def balanced_weights(self) -> tuple[float, float]:
        """The weights of bona fide and spoofed speech that make the two classes count equally."""
        spoofs_per_bona_fide = float(self.spoofed.sum() / (~self.spoofed).sum())
        return spoofs_per_bona_fide or 1.0, 1.0

    def name_of(self, version: Version) -> str:
        return self.folders[version.folder].ids[version.row].as_py()

    def versions(self, row: int) -> list[Version]:
        """The utterance and all its copies."""
        versions = [Version(ORIGINALS, row)]
        for folder, copies in enumerate(self.copies, start=1):
            versions += [Version(folder, int(copy)) for copy in copies.of(row)]
        return versions

    def draw_version(self, row: int, rng: np.random.Generator) -> Version:
        """The utterance or a copy. The label plays no part, so that no augmentation can tell the classes apart."""
        chance = rng.random()
        for folder, copies in enumerate(self.copies, start=1):
            chance -= copies.probability
            if chance < 0:
                candidates = copies.of(row)
                return Version(folder, int(rng.choice(candidates))) if len(candidates) else Version(ORIGINALS, row)
        return Version(ORIGINALS, row)
