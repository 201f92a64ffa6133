"""What a task trains on: the utterances, their labels and their augmented copies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from sasvkit.base.config import Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import digest, file_digest, read_record
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir, augmented_folder

LISTS = ("utt2spk", "utt2label", "segments", "trials", "enroll")


def lists_digest(*folders: Path) -> str:
    """Leaves out the audio's paths, so that a corpus may move while a branch trains."""
    return digest([file_digest(folder / name) for folder in folders for name in LISTS])


@dataclass
class Copies:
    """Rows `rows[starts[r] : starts[r + 1]]` of `data` are copies of the original's row r."""

    data: DataDir
    probability: float
    rows: np.ndarray
    starts: np.ndarray

    @classmethod
    def read(cls, original: DataDir, name: str, probability: float) -> "Copies":
        folder = augmented_folder(original.path, name)
        remedy = f"run `sasvkit augment {original.path} --kind {name}` (stage 2)."
        if not (folder / "wav.scp").is_file():
            raise SasvkitError(f"training.augment needs the copies in {folder}; {remedy}")
        made_from = read_record(folder / "augment.json").get("source")
        if made_from and made_from != digest(original.signatures(np.arange(len(original)))):
            raise SasvkitError(f"{original.path} has changed since {folder} was made; {remedy}")
        data = DataDir.read(folder, original.allow_pipes)
        sources = find(data.column("utt2uniq"), original.ids)
        rows = np.argsort(sources, kind="stable")
        return cls(data, probability, rows, sources[rows].searchsorted(np.arange(len(original) + 1)))

    def of(self, row: int) -> np.ndarray:
        return self.rows[self.starts[row] : self.starts[row + 1]]


class TrainingSet:
    """`speakers` numbers each utterance's speaker; it is -1 where the speaker loss does not apply."""

    def __init__(self, data: DataDir, config: Config) -> None:
        self.data, self.spoofed = data, data.spoofed
        self.rows = np.flatnonzero(~self.spoofed) if config.task == "asv" else np.arange(len(data))
        self.speakers = np.full(len(data), -1)
        if config.task != "asv" and len(np.unique(self.spoofed)) < 2:
            raise SasvkitError(
                f"{data.path} needs both bona fide and spoofed utterances in utt2label to train a {config.task} branch."
            )
        if config.task != "cm":
            names = data.column("utt2spk")
            self.speaker_of = find(names, pc.unique(names.filter(~self.spoofed)).sort())
            self.speakers = np.where(self.spoofed, -1, self.speaker_of)
            if self.speakers.max() < 1:
                raise SasvkitError(f"{data.path} has fewer than two speakers with bona fide speech; add more.")
        self.copies = [Copies.read(data, name, p) for name, p in sorted(config.training.augment.items()) if p]
        self.folders = [data, *(copies.data for copies in self.copies)]

    @property
    def speaker_count(self) -> int:
        return int(self.speakers.max()) + 1

    def balanced_weights(self) -> tuple[float, float]:
        return float(self.spoofed.sum() / (~self.spoofed).sum()) or 1.0, 1.0

    def versions(self, row: int) -> list[tuple[int, int]]:
        """The utterance and all its copies, each as its place in `folders` and its row there."""
        return [(0, row)] + [(n, int(copy)) for n, copies in enumerate(self.copies, 1) for copy in copies.of(row)]

    def draw_version(self, row: int, rng: np.random.Generator) -> tuple[int, int]:
        """The label plays no part, so that no augmentation can tell the classes apart."""
        chance = rng.random()
        for number, copies in enumerate(self.copies, 1):
            chance -= copies.probability
            if chance < 0:
                return (number, int(rng.choice(copies.of(row)))) if len(copies.of(row)) else (0, row)
        return 0, row
