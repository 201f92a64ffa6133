"""The published layouts of lists, and what each of their columns may hold.

A layout names the columns in order, and `_` is a column that is ignored.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
import pyarrow as pa

from sasvkit.base.labels import TRIAL_LABELS, UTTERANCE_LABELS
from sasvkit.kaldi.headings import ID_COLUMNS, SCORE_COLUMNS, plain

_LABELLED_TRIAL_LAYOUTS = {
    "Kaldi, SpoofCeleb": "enrol test label",
    "VoxCeleb": "is_target enrol test",
    "CN-Celeb": "enrol test is_target",
    "ASVspoof 2019 ASV, ASVspoof5 track 2 key": "enrol test attack label",
    "ASVspoof 2021 ASV": "enrol test codec transmission attack label trim subset",
    "ASVspoof5 track 2 protocol": "enrol test _ attack label",
}
TRIAL_LAYOUTS = {**_LABELLED_TRIAL_LAYOUTS, "Kaldi, unlabelled": "enrol test"}
KEY_LAYOUTS = {
    **_LABELLED_TRIAL_LAYOUTS,
    "ASVspoof5 track 1 key, utt2label": "test cm_label",
    "ASVspoof 2019 CM": "_ test _ attack cm_label",
    "ASVspoof 2021 LA": "_ test codec transmission attack cm_label trim subset",
    "ASVspoof 2021 DF": "_ test codec source attack cm_label trim subset vocoder _ _ _ _",
    "ASVspoof 2021 PA": "_ test _ _ _ _ _ _ _ cm_label trim subset",
    "ASVspoof5 track 1 protocol": "_ test _ codec _ _ _ attack cm_label _",
    "ASVspoof5 metadata of 2024": "_ test _ codec attack cm_label",
}
SCORE_LAYOUTS = {
    "Kaldi": "enrol test score",
    "Kaldi's trials with scores": "enrol test label score",
    "Kaldi's compute-eer": "score label",
    "a-dcf": "enrol test score label",
    "VoxCeleb": "score enrol test",
    "VoxCeleb's trials with scores": "is_target enrol test score",
    "ASVspoof 2019 ASV": "attack label score",
    "ASVspoof 2019 CM": "test attack cm_label score",
    "ASVspoof 2021, ASVspoof5 track 1": "test score",
    "SASV 2022": "enrol test attack label score",
    "ASVspoof5 track 2": "enrol test cm asv score",
}

# For each column of labels, the position of each word in TRIAL_LABELS or in UTTERANCE_LABELS.
LABEL_CODES = {
    "label": {"target": 0, "nontarget": 1, "spoof": 2},
    "is_target": {"1": 0, "0": 1},
    "cm_label": {"bonafide": 0, "spoof": 1, "genuine": 0, "real": 0, "fake": 1},
    "is_bonafide": {"1": 0, "0": 1},
    "is_spoof": {"0": 0, "1": 1},
}


class Kind(Enum):
    """What a column holds."""

    TRIAL_LABELS = auto()
    UTTERANCE_LABELS = auto()
    ONLY_SPOOFS = auto()  # these are labels of either kind
    DECISIONS = auto()  # numbers that stand for classes, such as 0 and 1
    INTEGERS = auto()  # these may be ids or scores
    FRACTIONS = auto()
    TEXT = auto()


LABEL_KINDS = (Kind.TRIAL_LABELS, Kind.UTTERANCE_LABELS, Kind.ONLY_SPOOFS)
SCORE_KINDS = (Kind.FRACTIONS, Kind.INTEGERS)
_KINDS_OF_COLUMN = {
    "label": (Kind.TRIAL_LABELS, Kind.ONLY_SPOOFS),
    "cm_label": (Kind.UTTERANCE_LABELS, Kind.ONLY_SPOOFS),
}
# NaN and decimal commas count as numbers here, so that they are refused later with their own cause.
_NUMBER = re.compile(r"(?i)[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)")
_SMALL_INTEGER = re.compile(r"(-1|0|1|2)(\.0+)?")
_CLASS_NUMBERS = ({0, 1}, {-1, 1}, {0, 1, 2})
_SAMPLED_ROWS = 200


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_label(cell: str) -> bool:
    return plain(cell) in LABEL_CODES["label"] or plain(cell) in LABEL_CODES["cm_label"]


def label_code(cell: str, name: str) -> int | None:
    """The code of a cell in the label column of that name, or None if it is no such label."""
    return LABEL_CODES[name].get(cell if is_number(cell) else plain(cell))


def line_fits(cells: Sequence[str], names: Sequence[str]) -> bool:
    """Whether one line can be an entry of a list with these columns."""
    if len(cells) != len(names):
        return False
    for cell, name in zip(cells, names):
        if name in LABEL_CODES and label_code(cell, name) is None:
            return False
        if name in (*SCORE_COLUMNS, "start", "end") and not (cell == "-" or is_number(cell)):
            return False
    return True


def sample(column: pa.Array) -> list[str]:
    """Cells spread evenly from the first row to the last."""
    rows = np.linspace(0, len(column) - 1, min(len(column), _SAMPLED_ROWS))
    return [column[row].as_py() or "" for row in rows.round().astype(int).tolist()]  # `take` would import pandas


def kind_of(column: pa.Array) -> Kind:
    """What most of a column's cells are. A stray cell is refused later, where the message can name its line."""
    cells = sample(column)
    numbers = [cell for cell in cells if is_number(cell)]
    labels = [cell for cell in cells if is_label(cell)]
    if 2 * len(labels) >= len(cells):
        return _kind_of_labels(column, labels)
    if 2 * len(numbers) < len(cells):
        return Kind.TEXT
    if all(map(_SMALL_INTEGER.fullmatch, cells)) and _holds_decisions(column):
        return Kind.DECISIONS
    has_fractions = any("." in number or "," in number for number in numbers)
    return Kind.FRACTIONS if has_fractions else Kind.INTEGERS


def _kind_of_labels(column: pa.Array, labels: list[str]) -> Kind:
    """`labels` are a sample of the column. If they are all spoofs, the few other labels in the column decide."""
    if all(plain(label) == "spoof" for label in labels):
        labels = column.drop_null().unique().to_pylist()
    of_trials = sum(plain(label) in LABEL_CODES["label"] for label in labels)
    of_utterances = sum(plain(label) in LABEL_CODES["cm_label"] for label in labels)
    if of_trials == of_utterances:
        return Kind.ONLY_SPOOFS
    return Kind.TRIAL_LABELS if of_trials > of_utterances else Kind.UTTERANCE_LABELS


def _holds_decisions(column: pa.Array) -> bool:
    distinct = column.drop_null().unique().to_pylist()
    if len(distinct) == len(column) or not all(map(_SMALL_INTEGER.fullmatch, distinct)):
        return False
    return set(map(float, distinct)) in _CLASS_NUMBERS


def table_fits(columns: Sequence[pa.Array], kinds: Sequence[Kind], layout: Sequence[str]) -> bool:
    """Whether columns of these kinds can have the layout's names."""
    if len(columns) != len(layout):
        return False
    for column, kind, name in zip(columns, kinds, layout):
        if name in ID_COLUMNS:
            may_be_the_score = kind == Kind.FRACTIONS and "score" in layout
            fits = not may_be_the_score and not _holds_standard_labels(column, kind)
        elif name in SCORE_COLUMNS:
            fits = kind in SCORE_KINDS or is_absent(column)
        elif name == "is_target":
            fits = holds_flags(column)
        else:  # a condition or an ignored column may hold anything
            fits = kind in _KINDS_OF_COLUMN.get(name, Kind)
        if not fits:
            return False
    return True


def _holds_standard_labels(column: pa.Array, kind: Kind) -> bool:
    """The other words for labels, such as `real` and `fake`, are also what people call their recordings."""
    return kind in LABEL_KINDS and any(plain(cell) in TRIAL_LABELS + UTTERANCE_LABELS for cell in sample(column))


def holds_flags(column: pa.Array) -> bool:
    return set(sample(column)) <= {"0", "1"}


def is_absent(column: pa.Array) -> bool:
    """ASVspoof5's files have `-` on every line for a score that the system lacks."""
    return column[0].as_py() == "-" and len(column.unique()) == 1
