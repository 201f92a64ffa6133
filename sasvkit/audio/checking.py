"""Decodes utterances only to learn which are unusable."""

import numpy as np

from sasvkit.audio.read import read_audio, report_narrowband
from sasvkit.base.console import progress
from sasvkit.base.errors import AudioError
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.kaldi.datadir import DataDir


def unusable_audio(data: DataDir, rows: np.ndarray) -> dict[str, str]:
    """The id of each unusable utterance, with the message that says why."""
    faults: dict[str, str] = {}
    narrowband: list[str] = []

    def check(row: int) -> None:
        try:
            if read_audio(data[row], data.allow_pipes).is_narrowband:
                narrowband.append(data[row].id)
        except AudioError as error:
            faults[data[row].id] = str(error)

    data.check_pipes(rows)
    with progress(f"Decoding {data.path}", len(rows)) as advance:
        for _ in prefetch(check, rows, reading_threads()):
            advance()
    report_narrowband(sorted(narrowband))
    return dict(sorted(faults.items()))
