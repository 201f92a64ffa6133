"""Finds the speech in a recording with Silero VAD."""

import importlib.util
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sasvkit.base.errors import EXPORT_OR_INSTALL, SasvkitError

FRAME = 512  # samples, or 32 ms
CONTEXT = 64  # the samples before a frame that the model also sees
STATE_SHAPE = (1, 1, 128)
FRAMES_AT_ONCE = 2000  # bounds the memory for long recordings

SPEECH_PROBABILITY = 0.5
LONGEST_GAP = 3  # frames within one run of speech
SHORTEST_RUN = 5  # frames; what is briefer than a syllable is a click or the onset of a tone

SPEECH_LEVEL = 0.1  # the RMS to which the loudest frame nearby is brought
NEARBY_FRAMES = 15  # on each side: half a second, which spans the gaps between syllables
QUIETEST_LEVEL = 3e-5  # one step of 16-bit audio; there is nothing below it to bring up


_exported_models: set[Path] = set()


def offer_model(path: Path) -> None:
    """An export's copy of the model. It serves where silero-vad is not installed, since that package requires torch."""
    if path.is_file():
        _exported_models.add(path)


def model_path() -> Path:
    package = importlib.util.find_spec("silero_vad")  # importing it would import torch, and limit it to one thread
    if package and package.origin:
        return Path(package.origin).parent / "data" / "silero_vad_16k_sequence.onnx"
    if not _exported_models:
        raise SasvkitError(f"speech detection needs silero-vad or an export; {EXPORT_OR_INSTALL}")
    return min(_exported_models)


def licence() -> str:
    from importlib import metadata

    return metadata.distribution("silero-vad").read_text("licenses/LICENSE") or ""


@cache
def _session() -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model_path(), options, providers=["CPUExecutionProvider"])


def _gains(samples: np.ndarray) -> np.ndarray:
    """A gain (F,) for each frame that makes all stretches equally loud, since the model misses quiet speech."""
    whole_frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    power = np.einsum("fs,fs->f", whole_frames, whole_frames) / FRAME - whole_frames.mean(axis=1) ** 2
    levels = np.pad(np.sqrt(power.clip(min=0)), NEARBY_FRAMES)
    loudest_nearby = np.lib.stride_tricks.sliding_window_view(levels, 2 * NEARBY_FRAMES + 1).max(axis=1)
    return SPEECH_LEVEL / loudest_nearby.clip(min=QUIETEST_LEVEL)


def speech_probabilities(samples: np.ndarray) -> np.ndarray:
    """(S,) at 16 kHz → the probability of speech (F,) in each whole frame."""
    gains = _gains(samples)
    hidden, cell = np.zeros(STATE_SHAPE, np.float32), np.zeros(STATE_SHAPE, np.float32)
    context = np.zeros((1, CONTEXT), np.float32)
    parts = []
    for first in range(0, len(gains), FRAMES_AT_ONCE):
        own_gains = gains[first : first + FRAMES_AT_ONCE, None]
        frames = samples[first * FRAME :][: len(own_gains) * FRAME].reshape(-1, FRAME)
        frames = ((frames - frames.mean()) * own_gains).astype(np.float32)
        contexts = np.concatenate([context, frames[:-1, -CONTEXT:]])
        context = frames[-1:, -CONTEXT:]
        inputs = {"input": np.concatenate([contexts, frames], axis=1), "h": hidden, "c": cell}
        probabilities, hidden, cell = _session().run(None, inputs)
        parts.append(probabilities.reshape(-1))
    return np.concatenate(parts)


def find_speech(samples: np.ndarray) -> np.ndarray:
    """(S,) at 16 kHz → the start and end (K, 2) of each run of speech, in samples."""
    if len(samples) < FRAME:
        return np.empty((0, 2), int)
    is_speech = np.pad(speech_probabilities(samples) > SPEECH_PROBABILITY, 1)
    starts, ends = np.flatnonzero(np.diff(is_speech)).reshape(-1, 2).T
    is_gap = starts[1:] - ends[:-1] > LONGEST_GAP
    starts = np.concatenate([starts[:1], starts[1:][is_gap]])
    ends = np.concatenate([ends[:-1][is_gap], ends[-1:]])
    return np.stack([starts, ends], axis=1)[ends - starts >= SHORTEST_RUN] * FRAME
