"""Enrolled speakers: one Kaldi ark for each speaker branch, named after the very weights that made it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.records import SpeakersRecord
from sasvkit.base.storage import locked
from sasvkit.branches.interface import Branch
from sasvkit.kaldi.ark import read_vectors, write_ark

Voiceprint = Mapping[str, np.ndarray]  # a speaker's unit embedding (E,) in each speaker branch, by the branch's name


@dataclass
class Speakers:
    folder: Path
    branches: Sequence[Branch]

    @property
    def _record_path(self) -> Path:
        return self.folder / "speakers.json"

    def _ark(self, branch: Branch) -> Path:
        return self.folder / f"{branch.digest}.ark"

    def _read(self, ark: Path) -> dict[str, np.ndarray]:
        SpeakersRecord.read(self._record_path)  # refuses a newer format
        if not ark.is_file():
            return {}
        names, vectors = read_vectors(ark)
        return dict(zip(names.to_pylist(), vectors))

    def _write(self, ark: Path, vectors: Mapping[str, np.ndarray]) -> None:
        if vectors:
            write_ark(ark, ((name, vectors[name]) for name in sorted(vectors)))
        else:
            ark.unlink()

    def names(self) -> list[str]:
        """The speakers that this system can verify."""
        by_branch = [set(self._read(self._ark(branch))) for branch in self.branches]
        return sorted(set.intersection(*by_branch))

    def outdated_names(self) -> list[str]:
        """The speakers that were enrolled with other branches, and must enrol again."""
        everyone = {name for ark in self.folder.glob("*.ark") for name in self._read(ark)}
        return sorted(everyone - set(self.names()))

    def get(self, name: str) -> Voiceprint:
        stored = {branch.name: self._read(self._ark(branch)) for branch in self.branches}
        if all(name in vectors for vectors in stored.values()):
            return {branch: vectors[name] for branch, vectors in stored.items()}
        current, outdated = self.names(), self.outdated_names()
        if name in outdated:
            raise SasvkitError(
                f"{name} was enrolled with other branches than this system's and must enrol again; "
                f"run `sasvkit enroll {name} --overwrite` with that speaker's recordings."
            )
        holds = [first_few(current)] if current else []
        if outdated:
            holds.append(f"{first_few(outdated)}, who must enrol again since the system has changed")
        raise SasvkitError(
            f"{name} is not enrolled in {self.folder}, which has {' and '.join(holds) or 'nobody'}; "
            "run `sasvkit enroll`."
        )

    def check_new(self, name: str, overwrite: bool) -> None:
        """Refuse a name that cannot be stored, or that is somebody's already."""
        if name.split() != [name] or not name.isprintable() or len(name) > 200 or ".." in name.split("/"):
            raise SasvkitError(f"'{name}' cannot name a speaker; use up to 200 characters, without spaces or '../'.")
        nearest_folder = next(folder for folder in (self.folder, *self.folder.parents) if folder.exists())
        if not os.access(nearest_folder, os.W_OK):
            raise SasvkitError(
                f"{nearest_folder} is read-only; keep the speakers in another folder, with --speakers FOLDER "
                "(in Python, speakers=...)."
            )
        if overwrite:
            return
        if name in self.names():
            raise SasvkitError(f"{name} is already enrolled; use another name, or add --overwrite.")
        outdated = self.outdated_names()
        if name in outdated:
            raise SasvkitError(
                f"{name} is already enrolled, with other branches than this system's, so {first_few(outdated)} must "
                f"enrol again. Add --overwrite if this is the same {name}, or else use another name."
            )

    def put(self, name: str, voiceprint: Voiceprint, overwrite: bool) -> None:
        with locked(self.folder):
            self.check_new(name, overwrite)
            own_arks = {self._ark(branch): branch for branch in self.branches}
            record = SpeakersRecord.read(self._record_path) or SpeakersRecord()
            record.arks |= {ark.name: branch.name for ark, branch in own_arks.items()}
            record.write(self._record_path)
            # The name may now be somebody else's, whom a return to the earlier branches must not take for the old one.
            for ark in set(self.folder.glob("*.ark")) - set(own_arks):
                vectors = self._read(ark)
                if vectors.pop(name, None) is not None:
                    self._write(ark, vectors)
            for ark, branch in own_arks.items():
                self._write(ark, self._read(ark) | {name: voiceprint[branch.name]})
