"""The one audio loader: it turns any file, pipe or array into checked 16 kHz mono samples."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import soxr

from sasvkit.audio.channels import ChannelComparison
from sasvkit.audio.sources import BLOCK_FRAMES, Source, UnusableAudioError, open_source, open_stream
from sasvkit.base.console import log, printable
from sasvkit.base.errors import AudioError, first_few
from sasvkit.base.limits import MAX_AUDIO_SECONDS
from sasvkit.kaldi.datadir import Utterance, check_channel

SAMPLE_RATE = 16_000
MIN_SAMPLES = 560  # two filterbank frames, which make one frame of the backbone
SILENCE = 1e-4  # peak to peak: three steps of 16-bit audio, so that dither counts as silence
LOUDEST = 1000.0  # float files may pass full scale, but not by this much
SEGMENT_OVERSHOOT_SECONDS = 0.5  # as in Kaldi's extract-segments
# These only pick the files in a corpus's folders. A file's format is always told from its content.
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".caf", ".au", ".snd", ".sph", ".nist"),
    *(".flac", ".wv", ".mp3", ".mp2", ".mpga", ".ogg", ".oga", ".opus", ".spx", ".aac", ".ac3", ".amr", ".awb"),
    *(".m4a", ".m4b", ".mp4", ".mov", ".3gp", ".3ga", ".3gpp", ".3g2", ".webm", ".weba", ".mka", ".mkv", ".wma"),
)


@dataclass
class Audio:
    """`samples` are float32 (N,) at 16 kHz. `source_rate` is the rate that they were recorded at."""

    samples: np.ndarray
    source_rate: int

    @property
    def is_narrowband(self) -> bool:
        return self.source_rate < SAMPLE_RATE


def _check_length(seconds: float) -> None:
    if seconds > MAX_AUDIO_SECONDS:
        raise UnusableAudioError(f"is longer than the limit of {MAX_AUDIO_SECONDS // 3600} hours; split it")


def _mono_blocks(
    blocks: Iterable[np.ndarray], rate: int, channel: int | None, mix_any_channels: bool
) -> Iterator[np.ndarray]:
    """From blocks (frames, channels) to blocks (frames,): the chosen channel, or else the mean of all."""
    comparison = None
    for block in blocks:
        channels = block.shape[1]
        if channel is not None and channels > 1:  # a mono file is used as it is, whichever channel is asked for
            if channel > channels:
                raise UnusableAudioError(f"has no channel {channel}; choose one from 1 to {channels}")
            block = block[:, channel - 1 : channel]
        if not -LOUDEST <= block.min() <= block.max() <= LOUDEST:
            raise UnusableAudioError("holds NaN, infinite or unscaled samples; save it again within -1 to 1")
        if block.shape[1] == 1:
            yield np.ascontiguousarray(block[:, 0])
        else:
            comparison = comparison or ChannelComparison(rate)
            comparison.add(block)
            yield block.mean(axis=1)
    differing = comparison.differing_channels() if comparison and not mix_any_channels else None
    if differing:
        raise UnusableAudioError(
            f"has different speech on channels {differing[0]} and {differing[1]}, as a call does; "
            "pick the speaker's with --channel N (in Python, channel=N)"
        )


def _to_model_input(
    blocks: Iterable[np.ndarray], rate: int, channel: int | None, mix_any_channels: bool = False
) -> np.ndarray:
    """Mix and resample blocks (frames, channels) one by one, so that only the result is ever whole in memory."""
    if not 1000 <= rate <= 768_000:
        raise UnusableAudioError(f"has the sample rate {rate} Hz, which cannot be right; check it")
    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1) if rate != SAMPLE_RATE else None
    content = bytearray()
    lowest, highest = np.inf, -np.inf
    for mono in _mono_blocks(blocks, rate, channel, mix_any_channels):
        lowest = min(lowest, mono.min())
        highest = max(highest, mono.max())
        resampled = resampler.resample_chunk(mono) if resampler else mono
        content += resampled.data
        _check_length(len(content) / resampled.itemsize / SAMPLE_RATE)
    if resampler:
        content += resampler.resample_chunk(np.empty(0, np.float32), last=True).data
    samples = np.frombuffer(content, np.float32)
    if len(samples) < MIN_SAMPLES:
        raise UnusableAudioError(
            f"is too short: {len(samples)} samples at 16 kHz, under {MIN_SAMPLES}; use more speech"
        )
    if highest - lowest < SILENCE:
        raise UnusableAudioError("is silent, or its channels cancel; use a recording with speech")
    return samples


def _segment(blocks: Iterable[tuple[int, np.ndarray]], first: int, last: int | None, rate: int) -> Iterator[np.ndarray]:
    """The parts of `(position, block)` pairs that lie from frame `first` up to frame `last`."""
    end = 0
    for position, block in blocks:
        end = position + len(block)
        stop = None if last is None else max(last - position, 0)
        part = block[max(first - position, 0) : stop]
        if len(part):
            yield part
    if last is not None and last - end > SEGMENT_OVERSHOOT_SECONDS * rate:
        raise UnusableAudioError(f"ends at {end / rate:.2f} s, before its segment does; give an earlier end")


def _decode(utterance: Utterance, opening: AbstractContextManager[Source], mix_any_channels: bool) -> Audio:
    from sasvkit.audio.decoding import open_decoder  # here, so that work on arrays and lists never loads FFmpeg

    with opening as source, open_decoder(source) as decoder:
        rate = decoder.rate
        first = round(utterance.start * rate)
        last = None if utterance.end is None else round(utterance.end * rate)
        _check_length(((last or decoder.promised_frames) - first) / rate)
        blocks = _segment(decoder.blocks(first, last), first, last, rate)
        samples = _to_model_input(blocks, rate, utterance.channel, mix_any_channels)
        return Audio(samples, decoder.recorded_rate)


def _read(utterance: Utterance, opening: AbstractContextManager[Source], mix_any_channels: bool = False) -> Audio:
    try:
        return _decode(utterance, opening, mix_any_channels)
    except UnusableAudioError as reason:
        name = utterance.id if utterance.id == utterance.location else f"{utterance.id} ({utterance.location})"
        raise AudioError(f"{name} {reason}.") from None


def read_audio(utterance: Utterance, allow_pipes: bool = False, mix_any_channels: bool = False) -> Audio:
    """`mix_any_channels` mixes even channels that carry different speech, which is right only for noise."""
    return _read(utterance, open_source(utterance, allow_pipes), mix_any_channels)


def read_stream(stream: IO[bytes], utterance: Utterance) -> Audio:
    """From an open file in place of the utterance's location."""
    return _read(utterance, open_stream(stream))


def read_file(path: str | os.PathLike[str], channel: int | None = None) -> Audio:
    """`channel` counts from 1. Without it the channels are mixed, unless they carry different speech."""
    check_channel(channel)
    return read_audio(Utterance(os.fspath(path), os.fspath(path), channel=channel))


def from_array(
    samples: np.ndarray, rate: int, name: str, channel: int | None = None, start: float = 0, end: float | None = None
) -> Audio:
    """From floats in -1 to 1 or PCM integers, shaped (frames,), (frames, channels) or (channels, frames)."""
    check_channel(channel)
    samples = np.asarray(samples)
    if samples.dtype in (np.int16, np.int32):
        samples = samples / -float(np.iinfo(samples.dtype).min)
    if samples.dtype.kind != "f" or samples.ndim not in (1, 2):
        raise AudioError(f"{name} is {samples.dtype} of shape {samples.shape}; give float, int16 or int32 samples.")
    if samples.ndim == 1:
        samples = samples[:, None]
    elif samples.shape[0] < samples.shape[1]:
        samples = samples.T
    starts = range(0, len(samples) if samples.size else 0, BLOCK_FRAMES)
    placed = ((first, samples[first : first + BLOCK_FRAMES].astype(np.float32)) for first in starts)
    blocks = _segment(placed, round(start * rate), None if end is None else round(end * rate), rate)
    try:
        return Audio(_to_model_input(blocks, rate, channel), rate)
    except UnusableAudioError as reason:
        raise AudioError(f"{name} {reason}.") from None


def report_narrowband(names: list[str]) -> None:
    if names:
        log(f"{len(names)} recordings are sampled below 16 kHz ({first_few(names)}); expect more errors on them.")


def _visible_files(root: Path) -> Iterator[str]:
    """The paths of the files under `root`, relative to it, without hidden ones such as macOS's `._x.wav`."""
    visited = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real_folder = os.path.realpath(folder)
        if real_folder in visited:  # links may form a loop
            subfolders.clear()
            continue
        visited.add(real_folder)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        prefix = "" if folder == str(root) else f"{os.path.relpath(folder, root)}/"
        yield from (prefix + name for name in names if not name.startswith("."))


def audio_files(root: Path, report_skipped: bool = True) -> list[str]:
    """The recordings under `root`, as sorted relative paths. The other files are counted in the log."""
    recordings, skipped = [], []
    for name in sorted(_visible_files(root)):
        if not name.lower().endswith(AUDIO_SUFFIXES):
            skipped.append(name)
        elif printable(name) != name or "\n" in name:
            raise AudioError(f"{root / name} has a name that is not plain UTF-8 text; rename it.")
        else:
            recordings.append(name)
    if skipped and report_skipped:
        log(f"{root}: skipped {len(skipped)} files whose names do not end as audio files do ({first_few(skipped)}).")
    return recordings
