"""`extract` without a branch: writes a set's raw log-mel frames to feats.ark."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.audio.feature_cache import NO_ENTRY, ArkIndex, index_path
from sasvkit.audio.frames import FRAME_SHIFT, MEL_BINS
from sasvkit.audio.pauses import longest_pause
from sasvkit.audio.read import read_audio, report_narrowband
from sasvkit.base.console import log, progress
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.meter import timed
from sasvkit.base.parallel import WHOLE, Shard, prefetch
from sasvkit.base.records import FeaturesStamp
from sasvkit.base.storage import locked, require_space
from sasvkit.kaldi.ark import scp_locations, write_ark
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.contents import FEATURES_STAMP
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.text import write_columns
from sasvkit.models.fbank import long_log_mel

UTTERANCES_AN_ARK = 10_000  # the unit of resumption and of sharding
UTTERANCES_TO_ESTIMATE_SIZE = 100


def _plan_arks(data: DataDir) -> dict[Path, np.ndarray]:
    """The rows that go into feats.ark, feats.2.ark and so on."""
    plan = {}
    for number, start in enumerate(range(0, len(data), UTTERANCES_AN_ARK), 1):
        name = "feats.ark" if number == 1 else f"feats.{number}.ark"
        plan[data.path / name] = np.arange(start, min(start + UTTERANCES_AN_ARK, len(data)))
    return plan


def _write_features(
    data: DataDir, rows: np.ndarray, signatures: np.ndarray, ark: Path, threads: int, skip_unusable: bool
) -> None:
    """Write one ark and its index."""
    is_written = np.zeros(len(rows), bool)
    pauses = np.zeros(len(data), np.int64)
    narrowband: list[str] = []

    def compute(row: int) -> np.ndarray | AudioError:
        try:
            audio = read_audio(data[row], data.allow_pipes)
        except AudioError as error:
            return error
        if audio.is_narrowband:
            narrowband.append(data[row].id)
        pauses[row] = longest_pause(audio.samples)
        return long_log_mel(audio.samples)

    def entries() -> Iterator[tuple[str, np.ndarray]]:
        with progress(str(ark), len(rows)) as advance, timed("filterbanks", len(rows)):
            for number, result in enumerate(prefetch(compute, rows, threads)):
                if not isinstance(result, AudioError):
                    is_written[number] = True
                    yield data[rows[number]].id, result
                elif skip_unusable:
                    log(f"Skipped: {result}")
                else:
                    raise AudioError(f"{result} Or add --skip-unusable.")
                advance()
        index_path(ark).unlink(missing_ok=True)  # the new ark replaces the old one next, and the index must not stay

    written_offsets = write_ark(ark, entries())
    offsets = np.full(len(rows), NO_ENTRY)
    offsets[is_written] = written_offsets
    ArkIndex(signatures, offsets, ark.stat().st_size, pauses[rows]).write(ark)
    report_narrowband(sorted(narrowband))


def _current_index(ark: Path, signatures: np.ndarray) -> ArkIndex | None:
    """The ark's index, if the ark is whole and was made from audio with these signatures."""
    index = ArkIndex.read(ark)
    if index is None or index.pauses is None or index.ark_bytes != ark.stat().st_size:
        return None
    return index if np.array_equal(index.signatures, signatures) else None


def _estimate_bytes(data: DataDir, rows: np.ndarray) -> float:
    step = max(len(rows) // UTTERANCES_TO_ESTIMATE_SIZE, 1)
    lengths = []
    for row in rows[::step]:
        with suppress(AudioError):
            lengths.append(len(read_audio(data[row], data.allow_pipes).samples))
    mean_frames = float(np.mean(lengths or [0])) / FRAME_SHIFT
    return len(rows) * mean_frames * MEL_BINS * np.dtype(np.float32).itemsize


def _claim_features(data: DataDir) -> None:
    """Mark feats.scp as sasvkit's. Other tools' features are the user's work, so they are never replaced."""
    for name in ("feats.scp", "feats.ark"):
        if data.has(name) and not data.has(FEATURES_STAMP):
            raise SasvkitError(f"{data.path / name} was not written by sasvkit; move it away first.")
    FeaturesStamp().write(data.path / FEATURES_STAMP)


def _write_scp(data: DataDir, plan: dict[Path, np.ndarray], signatures: np.ndarray) -> bool:
    """Write feats.scp if all arks are done, and return whether they are."""
    ids, locations = [strings([])], [strings([])]
    for ark, rows in plan.items():
        index = _current_index(ark, signatures[rows])
        if index is None:
            return False
        is_written = index.offsets != NO_ENTRY
        ids.append(data.ids.take(rows[is_written]))
        locations.append(scp_locations(ark, index.offsets[is_written]))
    write_columns(data.path / "feats.scp", [pa.concat_arrays(ids), pa.concat_arrays(locations)])
    return True


def _delete_spare_arks(data: DataDir, plan: dict[Path, np.ndarray]) -> None:
    """A set that has shrunk needs fewer arks than before."""
    for index in data.path.glob("feats.*.ark.index"):
        ark = index.with_suffix("")
        if ark not in plan:
            ark.unlink(missing_ok=True)
            index.unlink()


def extract_features(data: DataDir, shard: Shard = WHOLE, threads: int = 1, skip_unusable: bool = False) -> bool:
    """Write this shard's arks. Return whether all arks are done, in which case feats.scp is written too."""
    all_rows = np.arange(len(data))
    data.check_pipes(all_rows)
    signatures = data.signatures(all_rows) if skip_unusable else data.require_audio(all_rows)
    plan = _plan_arks(data)
    with locked(data.path, f"feats-{shard.name}"):
        _claim_features(data)
        own_arks = list(plan)[shard.share]
        stale_arks = [ark for ark in own_arks if _current_index(ark, signatures[plan[ark]]) is None]
        if stale_arks:
            own_bytes = _estimate_bytes(data, np.concatenate([plan[ark] for ark in stale_arks]))
            busy_jobs = min(shard.count, len(plan))
            remedy = "free some, or skip this stage: training can read the audio"
            require_space(data.path, own_bytes * busy_jobs, remedy)
        for ark in stale_arks:
            _write_features(data, plan[ark], signatures[plan[ark]], ark, threads, skip_unusable)
    with locked(data.path, "feats"):
        is_done = _write_scp(data, plan, signatures)
        if is_done:
            _delete_spare_arks(data, plan)
    return is_done
