"""Stage 2's optional cache: raw log-mel frames in feats.ark, used only while the audio is unchanged."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from sasvkit.audio.frames import MEL_BINS
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import read_arrays
from sasvkit.kaldi.ark import read_entries, read_scp
from sasvkit.kaldi.columns import encode, find, find_numbers
from sasvkit.kaldi.datadir import DataDir


def index_path(ark: Path) -> Path:
    return ark.with_name(f"{ark.name}.index")


def read_index(ark: Path) -> dict[str, np.ndarray] | None:
    """Each entry's audio signature and offset, if sasvkit wrote this ark. Unreadable audio has the offset -1."""
    return read_arrays(index_path(ark))[0] if index_path(ark).is_file() and ark.is_file() else None


@dataclass
class CachedFeatures:
    """For each utterance of a data directory, its ark (or -1) and its offset there."""

    arks: list[str]
    ark_of: np.ndarray
    offsets: np.ndarray

    @classmethod
    def find(cls, data: DataDir, rows: np.ndarray) -> "CachedFeatures":
        cached = cls([], np.full(len(data), -1, np.int32), np.zeros(len(data), np.int64))
        if not data.has("feats.scp"):
            return cached
        table = read_scp(data.path / "feats.scp")
        listed = find(data.ids.take(rows), table["key"])
        rows, locations = rows[listed >= 0], table["value"].take(listed[listed >= 0])
        numbers, arks = encode(pc.replace_substring_regex(locations, r":\d+$", ""))
        cached.arks = arks.to_pylist()
        for number, ark in enumerate(cached.arks):
            members = np.flatnonzero(numbers == number)
            if (index := read_index(Path(ark))) is None:
                if Path(ark).exists():  # refuse a damaged or hostile ark, but never trust other tools' features
                    list(read_entries([(data[rows[members[0]]].id, locations[members[0]].as_py())]))
                continue
            entries = find_numbers(data.signatures(rows[members]), index["signatures"])
            fresh = (entries >= 0) & (index["offsets"][entries] >= 0)
            cached.ark_of[rows[members[fresh]]] = number
            cached.offsets[rows[members[fresh]]] = index["offsets"][entries[fresh]]
        if unused := int((cached.ark_of[rows] < 0).sum()):
            log(f"{table.path}: {unused} entries are out of date or not sasvkit's; reading their audio instead.")
        return cached

    def read(self, row: int, name: str) -> np.ndarray | None:
        if self.ark_of[row] < 0:
            return None
        ark = self.arks[self.ark_of[row]]
        [(_, frames)] = read_entries([(name, f"{ark}:{self.offsets[row]}")])
        if frames.ndim != 2 or frames.shape[1] != MEL_BINS or len(frames) < 2 or not np.isfinite(frames.sum()):
            raise SasvkitError(f"{ark}: entry {name} is damaged; delete the ark and run `sasvkit extract` again.")
        return frames
