"""The durations of utterances, with as little decoding as will do."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.audio.sources import UnusableAudioError, open_source
from sasvkit.base.console import progress
from sasvkit.base.errors import SasvkitError
from sasvkit.base.parallel import prefetch, reading_threads
from sasvkit.kaldi.columns import find
from sasvkit.kaldi.datadir import DataDir, Utterance
from sasvkit.kaldi.tables import read_keyed

REMEDY = "give the durations in a utt2dur file"


def _file_seconds(utterance: Utterance) -> float:
    """The length that the file states. One that states none is decoded."""
    from sasvkit.audio.decoding import open_decoder  # here, so that work on lists never loads FFmpeg

    with open_source(utterance, allow_pipes=False) as source, open_decoder(source) as decoder:
        frames = decoder.promised_frames or sum(len(block) for _, block in decoder.blocks(0, None))
        return frames / decoder.rate


def _seconds(utterance: Utterance) -> float:
    if utterance.end is not None:
        return utterance.end - utterance.start
    if utterance.is_pipe:
        raise SasvkitError(f"the audio of {utterance.id} comes from a command; {REMEDY}.")
    try:
        return _file_seconds(utterance) - utterance.start
    except UnusableAudioError as reason:
        raise SasvkitError(f"{utterance.id} ({utterance.location}) {reason}, or {REMEDY}.") from None


def measure_durations(utterances: Sequence[Utterance]) -> np.ndarray:
    """In seconds, with pauses."""
    seconds = []
    with progress("Durations", len(utterances)) as advance:
        for duration in prefetch(_seconds, utterances, reading_threads()):
            seconds.append(duration)
            advance()
    return np.array(seconds)


def listed_or_measured(data: DataDir, rows: np.ndarray) -> np.ndarray:
    """The rows' seconds in utt2dur. Those that it lacks, or gives as `-`, are measured."""
    seconds = np.full(len(rows), np.nan)
    if data.has("utt2dur"):
        table = read_keyed(data.path / "utt2dur")
        is_given = pc.not_equal(table["value"], "-")
        table.columns["value"] = pc.if_else(is_given, table["value"], pa.scalar("0"))
        lines = find(data.ids.take(rows), table["key"])
        seconds = np.where((lines >= 0) & np.asarray(is_given)[lines], table.numbers("value")[lines], np.nan)
    unlisted = np.flatnonzero(np.isnan(seconds))
    seconds[unlisted] = measure_durations([data[row] for row in rows[unlisted]])
    return seconds
