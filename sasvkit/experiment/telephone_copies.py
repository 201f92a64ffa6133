"""Plays a sample of genuine speech through simulated telephones, to learn what they do to a speaker branch."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import AudioError, SasvkitError
from sasvkit.base.records import TelephoneFit
from sasvkit.branches.interface import AudioBranch, EmbeddingTable, TrialInputs
from sasvkit.experiment.cohorts import DEFAULT_COHORT
from sasvkit.experiment.extraction import Extractor
from sasvkit.experiment.locating import AudioSource
from sasvkit.kaldi.columns import encode, places_in_groups
from sasvkit.kaldi.datadir import DataDir
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import Pairing
from sasvkit.scoring.telephone import TelephoneCopies, fit_telephone

MOST_UTTERANCES = 160
FEWEST_UTTERANCES, FEWEST_SPEAKERS = 24, 6
LINES = (((50, 3900), "ULAW"), ((300, 3400), "ALAW"), ((50, 3900), "GSM610"))  # each a band in hertz, and a codec


@dataclass
class _Sample:
    """Some rows (N,) of a data directory, and a number (N,) for the speaker of each."""

    data: DataDir
    rows: np.ndarray
    speakers: np.ndarray

    @classmethod
    def of(cls, source: AudioSource) -> _Sample:
        """Genuine utterances of as many speakers as there are."""
        data = source.data
        rows = source.rows[~data.spoofed[source.rows]]
        if not data.has("utt2spk") or not len(rows):
            return cls(data, rows[:0], rows[:0])
        speakers, _ = encode(data.column("utt2spk").take(rows))
        rng = np.random.default_rng(0)
        order = np.lexsort((rng.random(len(rows)), speakers))
        by_turn = np.lexsort((rng.random(len(rows)), places_in_groups(speakers[order])))
        chosen = np.sort(order[by_turn][:MOST_UTTERANCES])
        return cls(data, rows[chosen], speakers[chosen])

    @property
    def speaker_count(self) -> int:
        return len(np.unique(self.speakers))

    @property
    def is_enough(self) -> bool:
        return len(self.rows) >= FEWEST_UTTERANCES and self.speaker_count >= FEWEST_SPEAKERS

    def read(self, row: int) -> np.ndarray:
        from sasvkit.audio.read import read_audio

        return read_audio(self.data[row], self.data.allow_pipes).samples

    def wideband_part(self) -> _Sample:
        from sasvkit.audio.bandwidth import is_telephone_band

        is_kept = np.zeros(len(self.rows), bool)
        for position, row in enumerate(self.rows):
            with suppress(AudioError):
                is_kept[position] = not is_telephone_band(self.read(row))
        return _Sample(self.data, self.rows[is_kept], self.speakers[is_kept])


def _best_sample(branch: AudioBranch, dev: AudioSource) -> _Sample | None:
    """None if dev is mostly telephone audio itself, since the thresholds then suit calls as they are."""
    listed = _Sample.of(dev)
    if not listed.is_enough:
        return None
    wideband = listed.wideband_part()
    if 2 * len(wideband.rows) <= len(listed.rows) or not wideband.is_enough:
        return None
    if branch.summary.model:  # it was trained elsewhere, so the training set has more speakers who are new to it
        with suppress(SasvkitError):
            train = DataDir.read(DEFAULT_COHORT, dev.data.allow_pipes, dev.data.channel)
            more = _Sample.of(AudioSource.of(train, np.arange(len(train)))).wideband_part()
            if more.is_enough and more.speaker_count > wideband.speaker_count:
                return more
    return wideband


def learn_telephone(
    extractor: Extractor, branch: AudioBranch, dev: AudioSource, cohort: Cohort | None
) -> TelephoneFit | None:
    """None where there is too little wideband speech to learn from."""
    sample = _best_sample(branch, dev)
    if sample is None:
        return None
    lines = np.arange(len(sample.rows)) % len(LINES)
    [wideband] = extractor.vectors([branch], sample.data, sample.rows)
    telephone = extractor.embed_unstored(branch, _through_lines(sample, lines))
    _, speakers = np.unique(sample.speakers, return_inverse=True)
    rows = np.arange(len(wideband))
    table = EmbeddingTable(wideband, np.zeros(len(rows), np.float32), rows)

    def score_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        pairing = Pairing(
            pa.nulls(len(rows)), tests=second, models=first, members=rows, starts=np.arange(len(rows) + 1)
        )
        return branch.score(TrialInputs(pairing, lambda _: table, cohort=cohort))

    return fit_telephone(TelephoneCopies(wideband, telephone, speakers, lines), score_pairs)


def _through_lines(sample: _Sample, lines: np.ndarray) -> Iterator[np.ndarray]:
    from sasvkit.audio.transmission import through_line

    for row, line in zip(sample.rows, lines):
        yield through_line(sample.read(row), *LINES[line]).astype(np.float32)
