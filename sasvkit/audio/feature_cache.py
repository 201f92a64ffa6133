"""Stage 2's optional cache: raw log-mel frames in feats.ark, used only while the audio is unchanged."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from sasvkit.audio.fbank import FRAME_SHIFT, MEL_BINS, long_log_mel
from sasvkit.audio.read import read_audio, report_narrowband
from sasvkit.console import log, progress
from sasvkit.errors import AudioError, SasvkitError
from sasvkit.kaldi.ark import read_entries, read_scp, scp_locations, write_ark
from sasvkit.kaldi.columns import encode, find, find_numbers, strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.text import write_columns
from sasvkit.parallel import WHOLE, Shard, prefetch
from sasvkit.storage import locked, read_arrays, require_space, write_arrays, write_record

UTTERANCES_AN_ARK = 10_000  # the unit of resumption and of sharding
SIZE_SAMPLE = 100


def _index_path(ark: Path) -> Path:
    return ark.with_name(f"{ark.name}.index")


def _read_index(ark: Path) -> dict[str, np.ndarray] | None:
    """Each entry's audio signature and offset, if sasvkit wrote this ark. Unreadable audio has the offset -1."""
    return read_arrays(_index_path(ark))[0] if _index_path(ark).is_file() and ark.is_file() else None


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
            if (index := _read_index(Path(ark))) is None:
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


def _write_part(
    data: DataDir, rows: np.ndarray, signatures: np.ndarray, ark: Path, threads: int, skip_unusable: bool
) -> None:
    written = np.zeros(len(rows), bool)
    narrowband: list[str] = []

    def compute(row: int) -> np.ndarray | AudioError:
        try:
            audio = read_audio(data[row], data.allow_pipes)
        except AudioError as error:
            return error
        narrowband.extend([data[row].id] * audio.is_narrowband)
        return long_log_mel(torch.from_numpy(audio.samples)).numpy()

    def entries() -> Iterator[tuple[str, np.ndarray]]:
        with progress(str(ark), len(rows)) as advance:
            for number, frames in enumerate(prefetch(compute, rows, threads)):
                if isinstance(frames, AudioError):
                    if not skip_unusable:
                        raise AudioError(f"{frames} Or add --skip-unusable.")
                    log(f"Skipped: {frames}")
                else:
                    written[number] = True
                    yield data[rows[number]].id, frames
                advance()
        _index_path(ark).unlink(missing_ok=True)  # it must never describe the wrong ark

    offsets = np.full(len(rows), -1)
    found = write_ark(ark, entries())
    offsets[written] = found
    write_arrays(_index_path(ark), {"signatures": signatures, "offsets": offsets}, {"bytes": ark.stat().st_size})
    report_narrowband(sorted(narrowband))


def _is_current(ark: Path, signatures: np.ndarray) -> bool:
    index = _read_index(ark)
    whole = index is not None and read_arrays(_index_path(ark), record_only=True)[1]["bytes"] == ark.stat().st_size
    return whole and index is not None and np.array_equal(index["signatures"], signatures)


def _estimate_bytes(data: DataDir, rows: np.ndarray) -> float:
    lengths = []
    for row in rows[:: max(len(rows) // SIZE_SAMPLE, 1)]:
        with suppress(AudioError):
            lengths.append(len(read_audio(data[row], data.allow_pipes).samples))
    return float(np.mean(lengths or [0])) / FRAME_SHIFT * MEL_BINS * 4 * len(rows)


def _refuse_foreign(data: DataDir) -> None:
    """Other tools' features are the user's work, so they are not replaced."""
    for name in ("feats.scp", "feats.ark"):
        if data.has(name) and not data.has(".feats.json"):
            raise SasvkitError(f"{data.path / name} was not written by sasvkit; move it away first.")
    write_record(data.path / ".feats.json", {})


def extract_features(data: DataDir, shard: Shard = WHOLE, threads: int = 1, skip_unusable: bool = False) -> bool:
    """Write this shard's arks. Return whether all arks are done, in which case feats.scp is written too."""
    everything = np.arange(len(data))
    data.check_pipes(everything)
    signatures = data.signatures(everything) if skip_unusable else data.require_audio(everything)
    parts = {
        data.path / ("feats.ark" if number == 0 else f"feats.{number + 1}.ark"): everything[start:][:UTTERANCES_AN_ARK]
        for number, start in enumerate(range(0, len(data), UTTERANCES_AN_ARK))
    }
    with locked(data.path, f"feats-{shard.name}"):
        _refuse_foreign(data)
        todo = {ark: rows for ark, rows in list(parts.items())[shard.share] if not _is_current(ark, signatures[rows])}
        if todo:
            needed = _estimate_bytes(data, np.concatenate(list(todo.values()))) * min(shard.count, len(parts))
            require_space(data.path, needed, "free some, or skip this stage: training can read the audio")
        for ark, rows in todo.items():
            _write_part(data, rows, signatures[rows], ark, threads, skip_unusable)
    with locked(data.path, "feats"):
        if not all(_is_current(ark, signatures[rows]) for ark, rows in parts.items()):
            return False
        ids, locations = [strings([])], [strings([])]
        for ark, rows in parts.items():
            offsets = read_arrays(_index_path(ark))[0]["offsets"]
            ids.append(data.ids.take(rows[offsets >= 0]))
            locations.append(scp_locations(ark, offsets[offsets >= 0]))
        write_columns(data.path / "feats.scp", [pa.concat_arrays(ids), pa.concat_arrays(locations)])
        for index in data.path.glob("feats.*.ark.index"):
            if index.with_suffix("") not in parts:
                index.with_suffix("").unlink(missing_ok=True)
                index.unlink()
    return True
