"""From a branch's output for each window to one embedding and one score for each recording."""

from dataclasses import dataclass

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """(..., E), each vector scaled to length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-30)


@dataclass
class Embedded:
    """N recordings' unit embeddings (N, E) and CM scores (N,). A speaker branch's scores are zero."""

    embeddings: np.ndarray
    scores: np.ndarray


@dataclass
class WindowOutputs:
    """What a branch returns for N recordings that it cut into W windows in all.

    `counts` (N,) has each recording's number of windows, and `bounds` (W, 2) each window's start and end in samples.
    `embeddings` (W, E) have unit length. `scores` (W,) are logits, higher for bona fide speech.
    """

    counts: np.ndarray
    bounds: np.ndarray
    embeddings: np.ndarray
    scores: np.ndarray

    def recordings(self) -> list[WindowOutputs]:
        """Each recording's own outputs."""
        ends = self.counts.cumsum()
        parts = [slice(end - count, end) for count, end in zip(self.counts, ends)]
        return [
            WindowOutputs(self.counts[[number]], self.bounds[part], self.embeddings[part], self.scores[part])
            for number, part in enumerate(parts)
        ]

    def nearest(self, bounds: np.ndarray) -> np.ndarray:
        """For each of the other windows `bounds` (V, 2) of one recording, the own window whose middle is nearest."""
        middles = self.bounds.mean(axis=1)
        return ((middles[1:] + middles[:-1]) / 2).searchsorted(bounds.mean(axis=1))

    def pooled(self) -> Embedded:
        """The mean embedding and the lowest score of each recording, so that no genuine part hides a spoofed one."""
        first_windows = self.counts.cumsum() - self.counts
        sums = np.add.reduceat(self.embeddings, first_windows)
        return Embedded(unit(sums), np.minimum.reduceat(self.scores, first_windows))
