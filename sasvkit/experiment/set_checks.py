"""What is worth knowing about a set's speakers and audio before its scores are trusted."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.console import log
from sasvkit.base.errors import AudioError, first_few
from sasvkit.branches.folder import BranchFolder
from sasvkit.experiment.locating import AudioSource
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.tables import read_keyed
from sasvkit.kaldi.text import write_columns

RATE_SAMPLE = 9  # recordings that are opened to tell the sample rate of a set


def speakers_of(data: DataDir, rows: np.ndarray) -> pa.Array:
    """The distinct speakers with bona fide speech in those rows."""
    if not data.has("utt2spk"):
        return pa.array([], pa.string())
    return pc.unique(data.column("utt2spk").take(rows[~data.spoofed[rows]])).sort()


def remember_training_speakers(
    folder: BranchFolder, sets: Sequence[DataDir], earlier: BranchFolder | None = None
) -> None:
    """`earlier` is the branch that this one starts from."""
    of_each_set = [speakers_of(train, np.arange(len(train))).cast(pa.string()) for train in sets]
    if earlier and earlier.speakers_path.is_file():
        of_each_set.append(read_keyed(earlier.speakers_path)["key"].cast(pa.string()))
    speakers = pc.unique(pa.concat_arrays(of_each_set)).sort()
    if len(speakers):
        write_columns(folder.speakers_path, [speakers, pa.repeat("train", len(speakers))])
    else:
        folder.speakers_path.unlink(missing_ok=True)


def report_seen_speakers(folder: BranchFolder, source: AudioSource) -> None:
    if not folder.speakers_path.is_file():
        return
    speakers = speakers_of(source.data, source.rows)
    trained_on = read_keyed(folder.speakers_path)["key"]
    seen = speakers.filter(pc.is_in(speakers, trained_on)).to_pylist()
    if seen:
        log(
            f"{source.data.path} has {len(seen)} speakers that {folder.path} was trained on ({first_few(seen)}), so "
            "its error rates and thresholds will look too good; take them out of one of the two sets."
        )


def is_narrowband(sources: Sequence[AudioSource]) -> bool:
    """Whether most of the audio was recorded below 16 kHz or by telephone, judged from a few recordings."""
    from sasvkit.audio.bandwidth import is_telephone_band
    from sasvkit.audio.read import read_audio

    found = []
    for source in sources:
        stride = max(len(source.rows) // RATE_SAMPLE, 1)
        for row in source.rows[::stride][:RATE_SAMPLE]:
            with suppress(AudioError):
                audio = read_audio(source.data[row], source.data.allow_pipes)
                found.append(audio.is_narrowband or is_telephone_band(audio.samples))
    return 2 * sum(found) > len(found)
