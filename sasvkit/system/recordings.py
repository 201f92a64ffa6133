"""What the Python API takes as audio: a path, bytes, an open file, an array, a part of one, or a sequence of them."""

import io
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np

from sasvkit.audio.read import SAMPLE_RATE, Audio, from_array, read_audio, read_stream, report_narrowband
from sasvkit.audio.speech import find_speech
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.kaldi.datadir import Utterance, check_channel

RECORDINGS_AT_ONCE = 64  # bounds the memory that a long list of recordings takes
MIN_SOUND_SECONDS = 0.3
SOUND_LEVEL = 2e-4  # -74 dB of full scale; below it there is only dither and hiss
FRAME = SAMPLE_RATE // 50

WholeRecording = str | os.PathLike[str] | bytes | IO[bytes] | np.ndarray | tuple[np.ndarray, int]


@dataclass(frozen=True)
class Excerpt:
    """A recording from `start` to `end` seconds, or to its end."""

    audio: WholeRecording
    start: float = 0.0
    end: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < math.inf or (self.end is not None and not self.start < self.end < math.inf):
            raise SasvkitError(
                f"there is no audio from {self.start} to {self.end} s; give a start from 0 on, and a later end."
            )


Recording = WholeRecording | Excerpt
Batch = Sequence[Recording]


@dataclass(frozen=True)
class Unusable:
    """It stands in the place of a result, for a recording that could not be judged."""

    test: str
    error: str


def is_single(audio: Any) -> bool:
    """Whether it is one recording, and not a sequence of them."""
    with_rate = isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | np.integer)
    is_file = isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(audio, "read")
    return with_rate or is_file or isinstance(audio, Excerpt) or hasattr(audio, "shape")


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
    """Some recordings' names for messages, their 16 kHz samples, and the seconds at which those start.

    `unusable` has the recordings that were left out, by their place among all of them.
    """

    names: list[str] = field(default_factory=list)
    signals: list[np.ndarray] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    unusable: dict[int, Unusable] = field(default_factory=dict)

    def with_unusable[Result](self, results: Sequence[Result]) -> list[Result | Unusable]:
        """The usable recordings' results, with the others in their places."""
        merged: list[Result | Unusable] = list(results)
        for place, unusable in self.unusable.items():
            merged.insert(place, unusable)
        return merged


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

    def _decode(self, name: str, excerpt: Excerpt) -> Audio:
        audio = excerpt.audio
        part = Utterance(name, name, excerpt.start, excerpt.end, self.channel)
        if isinstance(audio, str | os.PathLike):
            return read_audio(part)
        if isinstance(audio, bytes | bytearray | memoryview):
            return read_stream(io.BytesIO(audio), part)
        if hasattr(audio, "read"):
            return read_stream(audio, part)  # type: ignore[arg-type]
        samples, rate = audio if isinstance(audio, tuple) else (audio, self.sample_rate)
        if rate is None:
            raise SasvkitError(f"{name} has no sample rate; pass sample_rate=..., or (samples, rate).")
        return from_array(np.asarray(samples), rate, name, self.channel, excerpt.start, excerpt.end)

    def _read(self, named: tuple[str, Excerpt]) -> Audio | AudioError:
        name, excerpt = named
        try:
            audio = self._decode(name, excerpt)
            if self.needs_sound:
                _require_sound(audio.samples, name)
            if self.needs_speech:
                _require_speech(audio.samples, name)
        except AudioError as error:
            return error
        return audio

    def _group(self, named: list[tuple[str, Excerpt]], keep_going: bool) -> Group:
        group, narrowband = Group(), []
        for place, ((name, excerpt), audio) in enumerate(zip(named, prefetch(self._read, named, reading_threads()))):
            if isinstance(audio, AudioError):
                if not keep_going:
                    raise audio
                group.unusable[place] = Unusable(name, str(audio))
                continue
            group.names.append(name)
            group.signals.append(audio.samples)
            group.starts.append(excerpt.start)
            if audio.is_narrowband and not self.expects_narrowband:
                narrowband.append(name)
        report_narrowband(narrowband)
        return group

    def groups(self, audio: Any, keep_going: bool = False) -> Iterator[Group]:
        """The recordings, a few at a time and in their order. With `keep_going`, a bad one raises no error."""
        check_channel(self.channel)
        recordings = [audio] if is_single(audio) else list(audio)
        if not recordings:
            raise SasvkitError("no recording was given.")
        excerpts = [own if isinstance(own, Excerpt) else Excerpt(own) for own in recordings]
        named = [(_name(excerpt.audio, number), excerpt) for number, excerpt in enumerate(excerpts)]
        for start in range(0, len(named), RECORDINGS_AT_ONCE):
            yield self._group(named[start : start + RECORDINGS_AT_ONCE], keep_going)


def _name(recording: WholeRecording, number: int) -> str:
    if isinstance(recording, str | os.PathLike):
        return os.fspath(recording)
    if isinstance(recording, bytes | bytearray | memoryview) or hasattr(recording, "read"):
        own_name = getattr(recording, "name", None)
        return own_name if isinstance(own_name, str) else f"recording {number}"
    return f"array {number}"
