"""The one audio loader: any file, pipe or array to checked 16 kHz mono samples."""

import io
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile
import soxr

from sasvkit.base.console import log, printable
from sasvkit.base.errors import AudioError, first_few, shorten
from sasvkit.base.limits import MAX_AUDIO_SECONDS
from sasvkit.kaldi.datadir import Utterance

SAMPLE_RATE = 16_000
MIN_SAMPLES = 560  # two filterbank frames, which make one frame of the backbone
SILENCE = 1e-4  # peak to peak: three steps of 16-bit audio, so that dither counts as silence
LOUDEST = 1000.0  # float files may pass full scale, but not by this much
SEGMENT_OVERSHOOT_SECONDS = 0.5  # as in Kaldi's extract-segments
AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".aac", ".aiff", ".sph", ".webm")
_BLOCK_FRAMES = 2**18
_UNRECOGNISED_FORMAT = 1
_UNKNOWN_LENGTH = 2**62
_STREAMED_WAV_BYTES = 0x7FFF0000  # programs that cannot seek back declare at least this
_CONTAINERS = "mov,matroska,aac,mp3,ogg,amr,asf"  # no playlists: they can name other files and hosts


@dataclass
class Audio:
    samples: np.ndarray
    source_rate: int

    @property
    def is_narrowband(self) -> bool:
        return self.source_rate < SAMPLE_RATE


class _UnusableError(Exception):
    """The reason only; the caller adds the name."""


def _check_length(seconds: float) -> None:
    if seconds > MAX_AUDIO_SECONDS:
        raise _UnusableError(f"is longer than the limit of {MAX_AUDIO_SECONDS // 3600} hours; split it")


def _assemble(blocks: Iterable[np.ndarray], rate: int) -> Audio:
    """Mix and resample (frames, channels) blocks one by one, so that only the result is ever whole in memory."""
    if not 1000 <= rate <= 768_000:
        raise _UnusableError(f"has the sample rate {rate} Hz, which cannot be right; check it")
    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1) if rate != SAMPLE_RATE else None
    data = bytearray()
    low, high = np.inf, -np.inf
    for block in blocks:
        if not len(block):
            continue
        mono = np.ascontiguousarray(block[:, 0]) if block.shape[1] == 1 else block.mean(axis=1)
        if not -LOUDEST <= (least := mono.min()) <= (most := mono.max()) <= LOUDEST:
            raise _UnusableError("holds NaN, infinite or unscaled samples; save it again within -1 to 1")
        low, high = min(low, least), max(high, most)
        data += (resampler.resample_chunk(mono) if resampler else mono).data
        _check_length(len(data) / 4 / SAMPLE_RATE)
    if resampler:
        data += resampler.resample_chunk(np.empty(0, np.float32), last=True).data
    samples = np.frombuffer(data, np.float32)
    if len(samples) < MIN_SAMPLES:
        raise _UnusableError(f"is too short: {len(samples)} samples at 16 kHz, under {MIN_SAMPLES}; use more speech")
    if high - low < SILENCE:
        raise _UnusableError("is silent, or its channels cancel; use a recording with speech")
    return Audio(samples, rate)


def _span(blocks: Iterable[np.ndarray], position: int, rate: int, utterance: Utterance) -> Iterator[np.ndarray]:
    """The part of `blocks`, which start at frame `position`, that lies in the utterance's segment."""
    first = round(utterance.start * rate)
    last = _UNKNOWN_LENGTH if utterance.end is None else round(utterance.end * rate)
    for block in blocks:
        yield block[max(first - position, 0) : last - position]
        position += len(block)
        if position >= last:
            return
    if utterance.end is not None and utterance.end - position / rate > SEGMENT_OVERSHOOT_SECONDS:
        raise _UnusableError(f"ends at {position / rate:.2f} s, before its segment does; mend the segments file")


def _decode_soundfile(file: soundfile.SoundFile, utterance: Utterance) -> Audio:
    cut_short = _UnusableError("is cut short; copy or download it again")
    exact_length = file.format != "MP3" and file.frames < _UNKNOWN_LENGTH
    declared = re.search(r"data : (\d+) \(should be (\d+)\)", file.extra_info)
    if declared and int(declared[2]) + 1 < int(declared[1]) < _STREAMED_WAV_BYTES:
        raise cut_short
    if exact_length:
        _check_length((utterance.end or file.frames / file.samplerate) - utterance.start)
    first = min(round(utterance.start * file.samplerate), file.frames)
    if first:
        file.seek(first)

    def blocks() -> Iterator[np.ndarray]:
        position = first
        while position < file.frames and len(block := file.read(_BLOCK_FRAMES, "float32", always_2d=True)):
            position += len(block)
            yield block
        if exact_length and position < file.frames:
            raise cut_short

    return _assemble(_span(blocks(), first, file.samplerate, utterance), file.samplerate)


def _decode_container(source: str | io.BytesIO, utterance: Utterance) -> Audio:
    """M4A and the other containers that libsndfile lacks."""
    import av

    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    try:
        with av.open(os.path.abspath(source) if isinstance(source, str) else source, "r", options=options) as file:
            frames = file.decode(audio=0)
            first = next(frames)
            to_float = av.AudioResampler("fltp")
            blocks = (part.to_ndarray().T for frame in chain([first], frames) for part in to_float.resample(frame))
            return _assemble(_span(blocks, 0, first.sample_rate, utterance), first.sample_rate)
    except (av.FFmpegError, IndexError, StopIteration, ValueError):
        raise _UnusableError("is damaged or is not audio; use a whole WAV, FLAC, MP3, OGG or M4A file") from None


def _run_pipe(command: str) -> io.BytesIO:
    result = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        said = shorten(result.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        raise _UnusableError(f"exited with status {result.returncode} ({said}); mend the command")
    return io.BytesIO(result.stdout)


def _decode(utterance: Utterance, allow_pipes: bool) -> Audio:
    source: str | io.BytesIO = utterance.location
    if utterance.is_pipe and allow_pipes:
        source = _run_pipe(utterance.location[:-1])
    elif not os.path.isfile(utterance.location):
        raise _UnusableError("does not exist or is no file; check the path")
    try:
        with soundfile.SoundFile(source) as file:
            return _decode_soundfile(file, utterance)
    except soundfile.LibsndfileError as error:
        if error.code != _UNRECOGNISED_FORMAT:
            reason = error.error_string.strip(" .") or "decoding failed"
            raise _UnusableError(f"is damaged, cut short or unreadable ({reason}); copy it again") from None
    except TypeError:  # how soundfile reports a name that ends in .raw
        raise _UnusableError("has no header that gives its sample rate; convert it to WAV") from None
    if isinstance(source, io.BytesIO):
        source.seek(0)
    return _decode_container(source, utterance)


def read_audio(utterance: Utterance, allow_pipes: bool = False) -> Audio:
    try:
        return _decode(utterance, allow_pipes)
    except _UnusableError as reason:
        name = utterance.id if utterance.id == utterance.location else f"{utterance.id} ({utterance.location})"
        raise AudioError(f"{name} {reason}.") from None


def read_file(path: str | os.PathLike[str], channel: int | None = None) -> Audio:
    return read_audio(Utterance(os.fspath(path), os.fspath(path)))


def from_array(samples: np.ndarray, rate: int, name: str, channel: int | None = None) -> Audio:
    """From floats in -1 to 1 or PCM integers, shaped (frames,), (frames, channels) or (channels, frames)."""
    samples = np.asarray(samples)
    if samples.dtype in (np.int16, np.int32):
        samples = samples / -float(np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise AudioError(f"{name} is {samples.dtype} of shape {samples.shape}; give float, int16 or int32 samples.")
    frames = samples[:, None] if samples.ndim == 1 else samples if samples.shape[0] >= samples.shape[1] else samples.T
    starts = range(0, len(frames) if frames.size else 0, _BLOCK_FRAMES)
    try:
        return _assemble((frames[start : start + _BLOCK_FRAMES].astype(np.float32) for start in starts), rate)
    except _UnusableError as reason:
        raise AudioError(f"{name} {reason}.") from None


def report_narrowband(names: list[str]) -> None:
    if names:
        log(f"{len(names)} recordings are sampled below 16 kHz ({first_few(names)}); expect more errors on them.")


def audio_files(root: Path) -> list[str]:
    """The recordings under `root`, as sorted relative paths. Hidden files, such as macOS's `._x.wav`, are not."""
    found, seen = [], set()
    for folder, children, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        visible = sorted(name for name in children if not name.startswith((".", "__MACOSX")))
        children[:] = [] if real in seen else visible
        if real not in seen:  # links may form a loop
            seen.add(real)
            prefix = "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
            found += [prefix + name for name in names if name.lower().endswith(AUDIO_SUFFIXES) and name[0] != "."]
    if odd := [name for name in found if printable(name) != name or "\n" in name]:
        raise AudioError(f"{root / odd[0]} has a name that is not plain UTF-8 text; rename it.")
    return sorted(found)
