"""Enrolled speakers. Each speaker branch keeps its own, under the digest of the very weights that made them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.records import SpeakersRecord
from sasvkit.base.storage import locked
from sasvkit.branches.interface import Branch
from sasvkit.system.speaker_arks import Entry, SpeakerArks

Voiceprint = Mapping[str, np.ndarray]  # a speaker's unit embedding (E,) in each speaker branch, by the branch's name
Enrolment = Mapping[str, Entry]  # the same, with what it takes to add recordings


@dataclass(frozen=True)
class EnrolledSpeaker:
    """A speaker who is not `current` was enrolled with other branches, and must enrol again."""

    name: str
    current: bool
    recordings: int | None


def voiceprint_of(enrolment: Enrolment) -> Voiceprint:
    return {branch: entry.vector for branch, entry in enrolment.items()}


class Speakers:
    def __init__(self, folder: Path, branches: Sequence[Branch]) -> None:
        self.folder = folder
        self._record_path = folder / "speakers.json"
        self._own = {branch.name: SpeakerArks(folder, branch.digest) for branch in branches}
        self._by_digest = {arks.digest: arks for arks in self._own.values()}
        SpeakersRecord.read(self._record_path)  # refuses a newer format

    def _of_all_models(self) -> list[SpeakerArks]:
        digests = sorted({path.name.partition(".")[0] for path in self.folder.glob("[!.]*.ark")})
        return [self._by_digest.setdefault(digest, SpeakerArks(self.folder, digest)) for digest in digests]

    def names(self) -> list[str]:
        """The speakers that this system can verify."""
        by_branch = [arks.names() for arks in self._own.values()]
        return sorted(set.intersection(*by_branch)) if by_branch else []

    def outdated_names(self) -> list[str]:
        """The speakers that were enrolled with other branches, and must enrol again."""
        everyone = {name for arks in self._of_all_models() for name in arks.names()}
        return sorted(everyone - set(self.names()))

    def listing(self) -> list[EnrolledSpeaker]:
        """Everyone in the folder, by name."""
        first: list[SpeakerArks] = list(self._own.values())[:1]
        counts = {name: ark.entry(name).recordings for arks in first for ark in arks for name in ark.names}
        listed = [EnrolledSpeaker(name, True, counts[name]) for name in self.names()]
        listed += [EnrolledSpeaker(name, False, None) for name in self.outdated_names()]
        return sorted(listed, key=lambda speaker: speaker.name)

    def _find(self, name: str) -> Enrolment | None:
        arks = {branch: own.holding(name) for branch, own in self._own.items()}
        enrolment = {branch: ark.entry(name) for branch, ark in arks.items() if ark}
        return enrolment if len(enrolment) == len(arks) else None

    def get(self, name: str) -> Enrolment:
        if enrolment := self._find(name):
            return enrolment
        if name in self.outdated_names():
            raise SasvkitError(
                f"{name} was enrolled with other branches than this system's and must enrol again; "
                f"run `sasvkit enroll {name} --overwrite` with that speaker's recordings."
            )
        raise SasvkitError(
            f"{name} is not enrolled in {self.folder}, which has {self.summary()}; run `sasvkit enroll`."
        )

    def summary(self) -> str:
        """Who is enrolled, for a message."""
        current, outdated = self.names(), self.outdated_names()
        holds = [first_few(current)] if current else []
        if outdated:
            holds.append(f"{first_few(outdated)}, who must enrol again since the system has changed")
        return " and ".join(holds) or "nobody"

    def count(self) -> int:
        """How many speakers a search covers, at most."""
        return min(sum(len(ark.names) for ark in arks) for arks in self._own.values())

    def nearest(self, embeddings: Voiceprint, count: int) -> dict[str, Voiceprint]:
        """The speakers who are among the `count` nearest to the embeddings in any branch."""
        found = {branch: arks.nearest(embeddings[branch], count) for branch, arks in self._own.items()}
        nearest: dict[str, Voiceprint] = {}
        for name in sorted({name for own in found.values() for name in own}):
            if all(name in own for own in found.values()):
                nearest[name] = {branch: own[name] for branch, own in found.items()}
            elif enrolment := self._find(name):
                nearest[name] = voiceprint_of(enrolment)
        return nearest

    def require_writable(self) -> None:
        nearest_folder = next(folder for folder in (self.folder, *self.folder.parents) if folder.exists())
        if not os.access(nearest_folder, os.W_OK):
            raise SasvkitError(
                f"{nearest_folder} is read-only; keep the speakers in another folder, with --speakers FOLDER "
                "(in Python, speakers=...)."
            )

    def check_new(self, name: str, overwrite: bool) -> None:
        """Refuse a name that cannot be stored, or that is somebody's already."""
        if name.split() != [name] or not name.isprintable() or len(name) > 200 or ".." in name.split("/"):
            raise SasvkitError(f"'{name}' cannot name a speaker; use up to 200 characters, without spaces or '../'.")
        self.require_writable()
        if overwrite:
            return
        if self._find(name):
            raise SasvkitError(
                f"{name} is already enrolled; use another name, --add for more recordings, or --overwrite."
            )
        if any(arks.holding(name) for arks in self._of_all_models()):
            raise SasvkitError(
                f"{name} is already enrolled, with other branches than this system's, so "
                f"{first_few(self.outdated_names())} must enrol again. Add --overwrite if this is the same {name}, "
                "or else use another name."
            )

    def _store(self, name: str, enrolment: Enrolment) -> None:
        record = SpeakersRecord.read(self._record_path) or SpeakersRecord()
        record.arks |= {f"{arks.digest}.ark": branch for branch, arks in self._own.items()}
        record.write(self._record_path)
        for branch, arks in self._own.items():
            arks.put(name, enrolment[branch])

    def put(self, name: str, enrolment: Enrolment, overwrite: bool) -> None:
        with locked(self.folder):
            self.check_new(name, overwrite)
            # The name may now be somebody else's, whom a return to the earlier branches must not take for the old one.
            own_digests = {arks.digest for arks in self._own.values()}
            for arks in self._of_all_models():
                if arks.digest not in own_digests:
                    arks.remove(name)
            self._store(name, enrolment)

    def add(self, name: str, more: Enrolment) -> None:
        """Count further recordings in a speaker's mean, as if all had been enrolled at once."""
        with locked(self.folder):
            self._store(name, {branch: entry.joined_with(more[branch]) for branch, entry in self.get(name).items()})

    def remove(self, name: str) -> None:
        """Delete the name and its embeddings under every version of the model."""
        was_there = []
        if self.folder.is_dir():
            self.require_writable()
            with locked(self.folder):  # this also deletes what a killed enrolment has left
                was_there = [arks.remove(name) for arks in self._of_all_models()]
        if not any(was_there):
            raise SasvkitError(f"{name} is not enrolled in {self.folder}; see `sasvkit speakers list`.")
