"""Stage 2's optional cache: raw log-mel frames in feats.ark, used only while the audio is unchanged."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.audio.frames import MEL_BINS
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import FeatureIndex
from sasvkit.kaldi.ark import ark_names, read_entries, read_scp
from sasvkit.kaldi.columns import encode, find, find_numbers
from sasvkit.kaldi.datadir import DataDir

NO_ENTRY = -1
HAS_PAUSES = -2  # the entry is current, but pauses can be left out only of the audio


def index_path(ark: Path) -> Path:
    return ark.with_name(f"{ark.name}.index")


@dataclass
class ArkIndex:
    """What sasvkit stores beside an ark: for each utterance, the signature of its audio and its offset in the ark.

    Unusable audio has the offset NO_ENTRY. `pauses` has each utterance's longest pause in samples, if they are known.
    """

    signatures: np.ndarray
    offsets: np.ndarray
    ark_bytes: int
    pauses: np.ndarray | None

    @classmethod
    def read(cls, ark: Path) -> ArkIndex | None:
        """None unless sasvkit wrote this ark."""
        if not index_path(ark).is_file() or not ark.is_file():
            return None
        record, arrays = FeatureIndex.read_with_arrays(index_path(ark))
        return cls(arrays["signatures"], arrays["offsets"], record.bytes, arrays.get("pauses"))

    def write(self, ark: Path) -> None:
        arrays = {"signatures": self.signatures, "offsets": self.offsets}
        if self.pauses is not None:
            arrays["pauses"] = self.pauses
        FeatureIndex(bytes=self.ark_bytes).write_with_arrays(index_path(ark), arrays)

    def offsets_of(self, signatures: np.ndarray, max_pause: int | None) -> np.ndarray:
        entries = find_numbers(signatures, self.signatures)
        if max_pause is None:
            return np.where(entries >= 0, self.offsets[entries], NO_ENTRY)
        if self.pauses is None:
            return np.full(len(signatures), NO_ENTRY)
        offsets = np.where(self.pauses[entries] > max_pause, HAS_PAUSES, self.offsets[entries])
        return np.where(entries >= 0, offsets, NO_ENTRY)


@dataclass
class CachedFeatures:
    """For each row of a data directory, its place in `arks` and its offset in that ark, or NO_ENTRY."""

    arks: list[str]
    ark_numbers: np.ndarray
    offsets: np.ndarray

    @classmethod
    def find(cls, data: DataDir, rows: np.ndarray, max_pause: int | None = None) -> CachedFeatures:
        cached = cls([], np.zeros(len(data), np.int32), np.full(len(data), NO_ENTRY, np.int64))
        if not data.has("feats.scp"):
            return cached
        table = read_scp(data.path / "feats.scp")
        lines = find(data.ids.take(rows), table["key"])
        rows = rows[lines >= 0]
        locations = table["value"].take(lines[lines >= 0])
        ark_numbers, arks = encode(ark_names(locations))
        cached.arks = arks.to_pylist()
        cached.ark_numbers[rows] = ark_numbers
        for number, ark in enumerate(map(Path, cached.arks)):
            members = np.flatnonzero(ark_numbers == number)
            index = ArkIndex.read(ark)
            if index is not None:
                cached.offsets[rows[members]] = index.offsets_of(data.signatures(rows[members]), max_pause)
            elif ark.exists():  # other tools' features are never used, but a damaged or hostile ark is refused
                first = members[0]
                list(read_entries([(data[rows[first]].id, locations[first].as_py())]))
        unused = np.count_nonzero(cached.offsets[rows] == NO_ENTRY)
        if unused:
            log(f"{table.path}: {unused} entries are out of date or not sasvkit's; reading their audio instead.")
        return cached

    def read(self, row: int, name: str) -> np.ndarray | None:
        """The utterance's frames (T, 80), or None if they are not cached."""
        if self.offsets[row] in (NO_ENTRY, HAS_PAUSES):
            return None
        ark = self.arks[self.ark_numbers[row]]
        [(_, frames)] = read_entries([(name, f"{ark}:{self.offsets[row]}")])
        if frames.ndim != 2 or frames.shape[1] != MEL_BINS or len(frames) < 2 or not np.isfinite(frames.sum()):
            raise SasvkitError(f"{ark}: entry {name} is damaged; delete the ark and run `sasvkit extract` again.")
        return frames
