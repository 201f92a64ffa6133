"""What the Python API takes as audio: a path or an array, or a sequence of them."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from sasvkit.audio.read import SAMPLE_RATE, from_array, read_file, report_narrowband
from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.parallel import prefetch, reading_threads

Recording = str | os.PathLike[str] | np.ndarray | tuple[np.ndarray, int]
Batch = Sequence[Recording]
MIN_SOUND_SECONDS = 0.3
SOUND_LEVEL = 2e-4  # -74 dB of full scale; below it there is only dither and hiss
FRAME = SAMPLE_RATE // 50


def is_single(audio: Any) -> bool:
    with_rate = isinstance(audio, tuple) and len(audio) == 2 and isinstance(audio[1], int | np.integer)
    return with_rate or isinstance(audio, str | os.PathLike) or hasattr(audio, "shape")


def as_list(audio: Any) -> list[Recording]:
    return [audio] if is_single(audio) else list(audio)


def name_of(recording: Recording, number: int) -> str:
    return os.fspath(recording) if isinstance(recording, str | os.PathLike) else f"array {number}"


def _require_sound(samples: np.ndarray, name: str) -> None:
    """Normalised features make any two near-silent recordings look alike, so those must never be compared."""
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    seconds = np.count_nonzero(np.ptp(frames, axis=1) > 4 * SOUND_LEVEL) * FRAME / SAMPLE_RATE
    if seconds < MIN_SOUND_SECONDS:
        raise AudioError(f"{name} has {seconds:.2f} s of sound, under {MIN_SOUND_SECONDS} s; use more speech.")


def read_recordings(
    recordings: Batch, sample_rate: int | None, first: int = 0, decisive: bool = False
) -> list[np.ndarray]:
    """`first` is the first one's number, for messages. A `decisive` recording must hold enough sound."""
    narrowband: list[str] = []

    def read(number: int) -> np.ndarray:
        recording, name = recordings[number], name_of(recordings[number], first + number)
        if isinstance(recording, str | os.PathLike):
            audio = read_file(recording)
        else:
            samples, rate = recording if isinstance(recording, tuple) else (recording, sample_rate)
            if rate is None:
                raise SasvkitError(f"{name} has no sample rate; pass sample_rate=..., or (samples, rate).")
            audio = from_array(samples, rate, name)
        narrowband.extend([name] * audio.is_narrowband)
        if decisive:
            _require_sound(audio.samples, name)
        return audio.samples

    signals = list(prefetch(read, range(len(recordings)), reading_threads()))
    report_narrowband(sorted(narrowband))
    return signals
