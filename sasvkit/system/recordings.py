"""What the Python API takes as audio: a path or an array, or a sequence of them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sasvkit.audio.read import SAMPLE_RATE, Audio, from_array, read_file, report_narrowband
from sasvkit.audio.speech import find_speech
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.parallel import prefetch, reading_threads

Recording = str | os.PathLike[str] | np.ndarray | tuple[np.ndarray, int]
Batch = Sequence[Recording]
RECORDINGS_AT_ONCE = 64  # bounds the memory that a long list of recordings takes
MIN_SOUND_SECONDS = 0.3
SOUND_LEVEL = 2e-4  # -74 dB of full scale; below it there is only dither and hiss
FRAME = SAMPLE_RATE // 50


def is_single(audio: Any) -> bool:
    """Whether it is one recording, and not a sequence of them."""
    with_rate = isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | np.integer)
    return with_rate or isinstance(audio, str | os.PathLike) or hasattr(audio, "shape")


def _require_sound(samples: np.ndarray, name: str) -> None:
    """Normalised features make any two near-silent recordings look alike, so those must never be compared."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    frames_with_sound = np.count_nonzero(np.ptp(frames, axis=1) > 4 * SOUND_LEVEL)
    seconds = frames_with_sound * FRAME / SAMPLE_RATE
    if seconds < MIN_SOUND_SECONDS:
        raise AudioError(f"{name} has {seconds:.2f} s of sound, under {MIN_SOUND_SECONDS} s; use more speech.")


def _require_speech(samples: np.ndarray, name: str) -> None:
    """A tone or a noise would get scores too, and they would mean nothing."""
    run_seconds = np.diff(find_speech(samples)) / SAMPLE_RATE
    if run_seconds.max(initial=0) < MIN_SOUND_SECONDS:
        raise AudioError(f"{name} holds no speech, or less than a word; use a recording of someone speaking.")


@dataclass
class Group:
    """Some recordings' names for messages, and their 16 kHz samples."""

    names: list[str]
    signals: list[np.ndarray]

    def take(self, numbers: Sequence[int]) -> "Group":
        return Group([self.names[number] for number in numbers], [self.signals[number] for number in numbers])


@dataclass(frozen=True)
class RecordingReader:
    """`sample_rate` is that of bare arrays. Recordings that decide about a speaker have `needs_sound`.

    They have `needs_speech` too, unless speech detection is turned off.
    """

    sample_rate: int | None = None
    channel: int | None = None
    needs_sound: bool = False
    needs_speech: bool = False
    expects_narrowband: bool = False

    def _read(self, named: tuple[str, Recording]) -> Audio:
        name, recording = named
        if isinstance(recording, str | os.PathLike):
            audio = read_file(recording, self.channel)
        else:
            samples, rate = recording if isinstance(recording, tuple) else (recording, self.sample_rate)
            if rate is None:
                raise SasvkitError(f"{name} has no sample rate; pass sample_rate=..., or (samples, rate).")
            audio = from_array(samples, rate, name, self.channel)
        if self.needs_sound:
            _require_sound(audio.samples, name)
        if self.needs_speech:
            _require_speech(audio.samples, name)
        return audio

    def groups(self, audio: Any) -> Iterator[Group]:
        """The recordings, a few at a time and in their order."""
        recordings = [audio] if is_single(audio) else list(audio)
        if not recordings:
            raise SasvkitError("no recording was given.")
        named = [(_name(recording, number), recording) for number, recording in enumerate(recordings)]
        for start in range(0, len(named), RECORDINGS_AT_ONCE):
            part = named[start : start + RECORDINGS_AT_ONCE]
            names = [name for name, _ in part]
            decoded = list(prefetch(self._read, part, reading_threads()))
            if not self.expects_narrowband:
                report_narrowband([name for name, own in zip(names, decoded) if own.is_narrowband])
            yield Group(names, [own.samples for own in decoded])


def _name(recording: Recording, number: int) -> str:
    return os.fspath(recording) if isinstance(recording, str | os.PathLike) else f"array {number}"
