"""Where the audio of scored trials lies. An evaluation needs none of it, so an id may well have none."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir, Utterance
from sasvkit.stages.durations import REMEDY, measure_durations


@dataclass(frozen=True)
class TrialAudio:
    """An id is an utterance of one of the `folders`, or else a file's path from one of the `bases`."""

    folders: tuple[Path, ...]
    bases: tuple[Path, ...]

    @cached_property
    def sets(self) -> list[DataDir]:
        return [DataDir.read(folder) for folder in self.folders if os.path.isfile(folder / "wav.scp")]

    @cached_property
    def _seconds(self) -> dict[str, float]:
        return {}

    def _as_file(self, name: str) -> Utterance | None:
        paths = (os.path.abspath(base / name) for base in self.bases)
        return next((Utterance(name, path) for path in paths if os.path.isfile(path)), None)

    def seems_to_hold(self, name: str) -> bool:
        """Whether it is worth looking for the audio of a list with this id. No list is read to tell."""
        return any(os.path.isfile(folder / "wav.scp") for folder in self.folders) or self._as_file(name) is not None

    def locate(self, ids: pa.Array) -> list[Utterance | None]:
        found: list[Utterance | None] = [None] * len(ids)
        for data in self.sets:
            rows = find(ids, data.ids)
            for position in np.flatnonzero(rows >= 0).tolist():
                found[position] = found[position] or data[rows[position]]
        return [utterance or self._as_file(name) for utterance, name in zip(found, ids.to_pylist())]

    def enrolment(self, name: str) -> list[str]:
        """The utterances that a trial's first id stands for."""
        return next((data.enrolments[name] for data in self.sets if name in data.enrolments), [name])

    def durations(self, ids: pa.Array) -> np.ndarray:
        """In seconds. Each utterance is measured once, however often it is asked for."""
        names = ids.to_pylist()
        new = ids.filter([name not in self._seconds for name in names])
        located = self.locate(new)
        missing = [name for name, utterance in zip(new.to_pylist(), located) if utterance is None]
        if missing:
            raise SasvkitError(
                f"{len(missing)} test utterances have no audio to measure ({first_few(missing)}); name their data "
                f"directory with --data, or {REMEDY}."
            )
        seconds = measure_durations([utterance for utterance in located if utterance])
        self._seconds.update(zip(new.to_pylist(), seconds.tolist()))
        return np.array([self._seconds[name] for name in names])
