"""Segments that leave out the silence before and after each utterance's speech.

In ASVspoof 2019, the length of that silence tells the classes apart, so a countermeasure would learn to measure it.
"""

import pandas as pd

from sasvkit.audio.read import SAMPLE_RATE, read_audio
from sasvkit.audio.speech import find_speech
from sasvkit.base.console import log, progress
from sasvkit.base.errors import AudioError
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.kaldi.datadir import Utterance

MARGIN_SECONDS = 0.1
_TO_THE_END = -1.0  # as in Kaldi's segments
_WHOLE = (0.0, _TO_THE_END)


def speech_segments(name: str, utterances: pd.DataFrame) -> pd.DataFrame:
    """The id, start and end in seconds of each utterance. One without speech, or that cannot be read, stays whole."""
    recordings = map(Utterance, utterances.id, utterances.path)
    spans, faults = [], []
    with progress(f"Trimming {name}", len(utterances)) as advance:
        for span in prefetch(_span_or_fault, recordings, reading_threads()):
            if isinstance(span, AudioError):
                faults.append(span)
                span = _WHOLE
            spans.append(span)
            advance()
    if faults:
        log(f"Warning: {len(faults)} recordings of {name} could not be read and stay whole. The first: {faults[0]}")
    segments = pd.DataFrame(spans, columns=["start", "end"], index=utterances.index)
    return segments.assign(id=utterances.id).sort_values("id")


def _span_or_fault(recording: Utterance) -> tuple[float, float] | AudioError:
    try:
        samples = read_audio(recording).samples
    except AudioError as fault:
        return fault
    speech = find_speech(samples)
    if not len(speech):
        return _WHOLE
    start = max(speech[0, 0] / SAMPLE_RATE - MARGIN_SECONDS, 0.0)
    end = min(speech[-1, 1] / SAMPLE_RATE + MARGIN_SECONDS, len(samples) / SAMPLE_RATE)
    return round(float(start), 3), round(float(end), 3)
