"""Leaves out a recording's long pauses, which a CM would take for a spoof."""

from dataclasses import dataclass

import numpy as np

from sasvkit.audio.speech import find_speech

MARGIN = 2400  # samples kept on each side of a long pause, so that no soft sound of a word is lost
SHORTEST_STRETCH = 16_000  # less speech than this is too little to judge by itself


def _pauses(speech: np.ndarray, length: int) -> np.ndarray:
    """The start and end (K + 1, 2) of what lies before, between and after the runs of speech (K, 2)."""
    return np.concatenate([[0], speech.reshape(-1), [length]]).reshape(-1, 2)


def longest_pause(samples: np.ndarray) -> int:
    """In samples. A recording in which no speech is found has no pause, since all of it is heard."""
    speech = find_speech(samples)
    return int(np.diff(_pauses(speech, len(samples))).max()) if len(speech) else 0


def kept_spans(samples: np.ndarray, max_pause: int) -> list[tuple[int, int]]:
    """The start and end of each part that remains once the pauses over `max_pause` samples are cut."""
    speech, length = find_speech(samples), len(samples)
    if not len(speech):
        return [(0, length)]
    spans, start = [], 0
    for pause_start, pause_end in _pauses(speech, length).tolist():
        if pause_end - pause_start <= max_pause:
            continue
        if pause_start > 0:
            spans.append((start, pause_start + MARGIN))
        start = pause_end - MARGIN if pause_end < length else length
    if start < length:
        spans.append((start, length))
    return spans


@dataclass
class Stretch:
    """Parts of a recording that are heard as one signal. Each span has a part's start and end in the recording."""

    spans: list[tuple[int, int]]

    def __len__(self) -> int:
        return sum(end - start for start, end in self.spans)

    def cut_from(self, samples: np.ndarray) -> np.ndarray:
        parts = [samples[start:end] for start, end in self.spans]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def in_recording(self, position: int) -> int:
        """Where a sample of the stretch lies in the recording."""
        for start, end in self.spans:
            if position < end - start:
                return start + position
            position -= end - start
        raise IndexError(position)


def separate_stretches(spans: list[tuple[int, int]]) -> list[Stretch]:
    """Each span by itself, so that a short or quiet spoof is not blended into the speech beside it.

    A span that is too short to judge is joined to the next one or, at the end, to the one before.
    """
    stretches: list[Stretch] = []
    for span in spans:
        if stretches and len(stretches[-1]) < SHORTEST_STRETCH:
            stretches[-1].spans.append(span)
        else:
            stretches.append(Stretch([span]))
    if len(stretches) > 1 and len(stretches[-1]) < SHORTEST_STRETCH:
        last = stretches.pop()
        stretches[-1].spans += last.spans
    return stretches
