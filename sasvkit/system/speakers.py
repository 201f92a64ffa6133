"""Enrolled speakers: one Kaldi ark for each speaker branch, named after the very weights that made it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.storage import locked, read_record, write_record
from sasvkit.experiment.folder import StoredBranch
from sasvkit.kaldi.ark import read_vectors, write_ark


@dataclass
class Speakers:
    folder: Path
    branches: Sequence[StoredBranch]

    def _ark(self, branch: StoredBranch) -> Path:
        return self.folder / f"{branch.digest}.ark"

    def _read(self, ark: Path) -> dict[str, np.ndarray]:
        read_record(self.folder / "speakers.json")  # refuses a newer format
        if not ark.is_file():
            return {}
        names, vectors = read_vectors(ark)
        return dict(zip(names.to_pylist(), vectors))

    def names(self) -> list[str]:
        return sorted(set.intersection(*(set(self._read(self._ark(branch))) for branch in self.branches)))

    def get(self, name: str) -> list[np.ndarray]:
        """The speaker's embedding in each branch."""
        stored = [self._read(self._ark(branch)) for branch in self.branches]
        if all(name in vectors for vectors in stored):
            return [vectors[name] for vectors in stored]
        if any(name in self._read(ark) for ark in self.folder.glob("*.ark")):
            raise SasvkitError(
                f"{name} was enrolled with other branches than this system's; run `sasvkit enroll` again."
            )
        known = first_few(self.names()) or "nobody"
        raise SasvkitError(f"{name} is not enrolled in {self.folder}, which has {known}; run `sasvkit enroll`.")

    def check_name(self, name: str, overwrite: bool) -> None:
        if name.split() != [name] or not name.isprintable() or len(name) > 200 or ".." in name.split("/"):
            raise SasvkitError(f"'{name}' cannot name a speaker; use up to 200 characters, without spaces or '../'.")
        if not overwrite and name in self.names():
            raise SasvkitError(f"{name} is already enrolled; use another name, or add --overwrite.")

    def put(self, name: str, embeddings: Sequence[np.ndarray], overwrite: bool) -> None:
        with locked(self.folder):
            self.check_name(name, overwrite)
            arks = read_record(self.folder / "speakers.json").get("arks", {})
            write_record(
                self.folder / "speakers.json", {"arks": arks | {self._ark(b).name: b.name for b in self.branches}}
            )
            for branch, embedding in zip(self.branches, embeddings):
                vectors = self._read(self._ark(branch)) | {name: embedding}
                write_ark(self._ark(branch), ((key, vectors[key]) for key in sorted(vectors)))
