"""A corpus's protocol files, read into the data frames that a CorpusSet holds."""

from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF, TRIAL_LABELS, UTTERANCE_LABELS
from sasvkit.corpora.sets import is_among
from sasvkit.kaldi.columns import refuse_duplicates, strings
from sasvkit.kaldi.layouts import KEY_LAYOUTS
from sasvkit.kaldi.tables import Table, read_table
from sasvkit.kaldi.trials import Trials, read_enrolments, read_trials

_FRAME_NAMES = {"test": "id", "enrol": "speaker", "attack": "attack", "codec": "codec", "subset": "subset"}
# In these, `test` is the utterance and `enrol` is its speaker.
CM_LAYOUTS = {
    "utt2label": "test cm_label",
    "In-the-Wild": "test enrol cm_label",
    **{name: "enrol" + layout[1:] for name, layout in KEY_LAYOUTS.items() if layout.startswith("_ test")},
}


def first_existing(folders: Iterable[Path], names: Sequence[str]) -> Path | None:
    for folder, name in product(folders, names):
        if (folder / name).exists():
            return folder / name
    return None


def label_words(codes: np.ndarray, vocabulary: Sequence[str]) -> pd.Series:
    return strings(vocabulary).take(codes).to_pandas()


def read_metadata(path: Path, *layouts: str) -> pd.DataFrame:
    """Read a protocol of utterances. In the layouts, `test` is the utterance and `enrol` is its speaker."""
    table = read_table(path, *layouts)
    utterances = _utterance_frame(table)
    if "cm_label" in table:
        utterances["label"] = label_words(table.codes("cm_label"), UTTERANCE_LABELS)
    return utterances


def read_cm_protocol(path: Path, *layouts: str) -> pd.DataFrame:
    """Like `read_metadata`, for a protocol that must label every utterance, under whichever heading."""
    table = read_table(path, *layouts)
    key = Trials.from_table(table)
    if key.labels is None or key.enrol is not None or not key.has_ids:
        raise SasvkitError(f"{path} is no CM protocol; each line must name an utterance and say bonafide or spoof.")
    refuse_duplicates([key.test], table.where, "utterances")
    is_spoof = key.labels == SPOOF
    return _utterance_frame(table).assign(label=label_words(is_spoof.astype(np.int8), UTTERANCE_LABELS))


def _utterance_frame(table: Table) -> pd.DataFrame:
    return pd.DataFrame({new: table[old].to_pandas() for old, new in _FRAME_NAMES.items() if old in table})


def read_trial_frame(path: Path) -> pd.DataFrame:
    trials = read_trials(path, allow_repeats=True, option=None)
    columns = {"enrol": trials.keys[0], "test": trials.test, **trials.conditions}
    frame = pd.DataFrame({name: column.to_pandas() for name, column in columns.items()})
    if trials.labels is not None:
        frame["label"] = label_words(trials.labels, TRIAL_LABELS)
    return frame


def read_enrolment_frame(paths: Iterable[Path]) -> pd.DataFrame:
    pairs = []
    for path in paths:
        for speaker, utterances in read_enrolments(path).items():
            pairs += [(speaker, utterance) for utterance in utterances]
    return pd.DataFrame(pairs, columns=["speaker", "id"], dtype="str")


def with_enrolment_audio(utterances: pd.DataFrame, enrolments: pd.DataFrame) -> pd.DataFrame:
    """Add the enrolment utterances, which ASVspoof's protocols list nowhere else. They are bona fide and uncoded."""
    unlisted = enrolments[~is_among(enrolments.id, utterances.id)].drop_duplicates("id")
    unlisted = unlisted.assign(label="bonafide", attack="bonafide", codec="-")
    return pd.concat([utterances, unlisted[utterances.columns]], ignore_index=True)
