"""`extract` without a branch: writes a set's raw log-mel frames to feats.ark."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.audio.feature_cache import index_path, read_index
from sasvkit.audio.frames import FRAME_SHIFT, MEL_BINS
from sasvkit.audio.read import read_audio, report_narrowband
from sasvkit.base.console import log, progress
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.parallel import WHOLE, Shard, prefetch
from sasvkit.base.storage import locked, read_arrays, require_space, write_arrays, write_record
from sasvkit.kaldi.ark import scp_locations, write_ark
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.text import write_columns
from sasvkit.models.fbank import long_log_mel

UTTERANCES_AN_ARK = 10_000  # the unit of resumption and of sharding
SIZE_SAMPLE = 100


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
        return long_log_mel(audio.samples)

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
        index_path(ark).unlink(missing_ok=True)  # it must never describe the wrong ark

    offsets = np.full(len(rows), -1)
    found = write_ark(ark, entries())
    offsets[written] = found
    write_arrays(index_path(ark), {"signatures": signatures, "offsets": offsets}, {"bytes": ark.stat().st_size})
    report_narrowband(sorted(narrowband))


def _is_current(ark: Path, signatures: np.ndarray) -> bool:
    index = read_index(ark)
    whole = index is not None and read_arrays(index_path(ark), record_only=True)[1]["bytes"] == ark.stat().st_size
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
            offsets = read_arrays(index_path(ark))[0]["offsets"]
            ids.append(data.ids.take(rows[offsets >= 0]))
            locations.append(scp_locations(ark, offsets[offsets >= 0]))
        write_columns(data.path / "feats.scp", [pa.concat_arrays(ids), pa.concat_arrays(locations)])
        for index in data.path.glob("feats.*.ark.index"):
            if index.with_suffix("") not in parts:
                index.with_suffix("").unlink(missing_ok=True)
                index.unlink()
    return True
