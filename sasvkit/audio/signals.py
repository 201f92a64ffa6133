"""A data directory's utterances as model input: cached filterbanks where they are current, else audio."""

import numpy as np

from sasvkit.audio.feature_cache import CachedFeatures
from sasvkit.audio.read import read_audio, report_narrowband
from sasvkit.audio.speed import change_speed
from sasvkit.kaldi.datadir import DataDir


class Signals:
    """Gives a row's cached frames (T, 80), or its samples (N,) if there are none or they will not do.

    They will not do for a model that reads the `waveform`, for audio with a pause of over `max_pause` samples, or for
    audio that is to be played at another `speed`.
    """

    def __init__(
        self, data: DataDir, rows: np.ndarray, waveform: bool, max_pause: int | None = None, speed: float = 1.0
    ) -> None:
        data.check_pipes(rows)
        self.data = data
        self.speed = speed
        self._cached = None if waveform or speed != 1 else CachedFeatures.find(data, rows, max_pause)
        self._narrowband: set[int] = set()

    def __call__(self, row: int) -> np.ndarray:
        utterance = self.data[row]
        frames = self._cached.read(row, utterance.id) if self._cached else None
        if frames is not None:
            return frames
        audio = read_audio(utterance, self.data.allow_pipes)
        if audio.is_narrowband:
            self._narrowband.add(row)
        return audio.samples if self.speed == 1 else change_speed(audio.samples, self.speed)

    def take_narrowband(self) -> list[str]:
        """The ids of the narrowband utterances read since the last call."""
        rows, self._narrowband = self._narrowband, set()
        return [self.data[row].id for row in sorted(rows)]

    def report(self) -> None:
        report_narrowband(self.take_narrowband())
