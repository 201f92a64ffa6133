"""Speaker-disjoint splits and drawn trials, for corpora that come without a protocol."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from sasvkit.base.errors import SasvkitError
from sasvkit.corpora.sets import CorpusSet

TRIALS_AN_UTTERANCE = 5  # of each class that it can be in


def draw_trials(frame: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A target comes from another session than its enrolment wherever the speaker has more than one."""
    genuine = frame[frame.label == "bonafide"]
    ids, speakers, sessions = (genuine[column].to_numpy() for column in ("id", "speaker", "session"))
    rows = []
    for speaker, tests in frame.groupby("speaker"):
        own, others = np.flatnonzero(speakers == speaker), np.flatnonzero(speakers != speaker)
        for test in tests.itertuples():
            elsewhere = own[sessions[own] != test.session]
            targets = elsewhere if len(elsewhere) else own[ids[own] != test.id]
            pools = {"spoof": own} if test.label == "spoof" else {"target": targets, "nontarget": others}
            for label, pool in pools.items():
                drawn = rng.choice(pool, min(TRIALS_AN_UTTERANCE, len(pool)), replace=False)
                rows += [(enrol, test.id, label) for enrol in ids[drawn]]
    return pd.DataFrame(sorted(rows), columns=["enrol", "test", "label"], dtype="str")


def split_speakers(frame: pd.DataFrame, source: Path, shares: dict[str, float], seed: int) -> Iterator[CorpusSet]:
    """Hold out each share of the speakers, two at least, with trials. The rest is the training set."""
    rng = np.random.default_rng(seed)
    frame = frame.sort_values("id")
    counts = frame[frame.label == "bonafide"].speaker.value_counts().sort_index()
    sizes = {name: max(round(share * len(counts)), 2) for name, share in shares.items() if share}
    eligible = rng.permutation(counts.index[counts >= 2].to_numpy())
    if sum(sizes.values()) > min(len(eligible), len(counts) - 2):
        raise SasvkitError(
            f"{source} has {len(counts)} speakers, {len(eligible)} of them with two or more bona fide recordings; "
            f"{sum(sizes.values())} such are needed for {' and '.join(sizes)}, and two more for training."
        )
    *held_out, _ = np.split(eligible, np.cumsum(list(sizes.values()), dtype=int))
    yield CorpusSet("train", source, frame[~frame.speaker.isin(eligible[: sum(sizes.values())])])
    for name, speakers in zip(sizes, held_out):
        part = frame[frame.speaker.isin(speakers)]
        yield CorpusSet(name, source, part, draw_trials(part, rng))
