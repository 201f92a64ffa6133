"""The published layouts of lists, and whether the cells of a file fit one.

A layout names the columns in order. `label` holds target, nontarget or spoof, `cm_label` holds bonafide or spoof,
`flag` holds 1 for a target and 0 for a non-target, and `_` is ignored.
"""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.labels import TRIAL_LABELS, UTTERANCE_LABELS
from sasvkit.kaldi.headings import ID_COLUMNS, SCORE_COLUMNS, plain

LABELLED_TRIAL_LAYOUTS = {
    "Kaldi, SpoofCeleb": "enrol test label",
    "VoxCeleb": "flag enrol test",
    "CN-Celeb": "enrol test flag",
    "ASVspoof 2019 ASV, ASVspoof5 track 2 key": "enrol test attack label",
    "ASVspoof 2021 ASV": "enrol test codec transmission attack label trim subset",
    "ASVspoof5 track 2 protocol": "enrol test _ attack label",
}
TRIAL_LAYOUTS = {**LABELLED_TRIAL_LAYOUTS, "Kaldi, unlabelled": "enrol test"}
KEY_LAYOUTS = {
    **LABELLED_TRIAL_LAYOUTS,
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
    "Kaldi's compute-eer": "score label",
    "a-dcf": "enrol test score label",
    "VoxCeleb": "score enrol test",
    "VoxCeleb's trials with scores": "flag enrol test score",
    "Kaldi's trials with scores": "enrol test label score",
    "ASVspoof 2019 ASV": "attack label score",
    "ASVspoof 2019 CM": "test attack cm_label score",
    "ASVspoof 2021, ASVspoof5 track 1": "test score",
    "SASV 2022": "enrol test attack label score",
    "ASVspoof5 track 2": "enrol test cm asv score",
}

VOCABULARIES = {"label": TRIAL_LABELS, "cm_label": UTTERANCE_LABELS, "flag": ("1", "0")}
_LABEL_WORDS = {*TRIAL_LABELS, *UTTERANCE_LABELS}
_NUMBER_COLUMNS = (*SCORE_COLUMNS, "start", "end")
# NaN and decimal commas count as numbers here, so that they are refused later with their own cause.
_NUMBER = r"(?i)^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_DECISIONS = ({"0", "1"}, {"-1", "1"}, {"0", "1", "2"})
_SAMPLED_ROWS = 200

ColumnTest = Callable[[pa.Array], bool]


def is_number(cell: str) -> bool:
    return re.match(_NUMBER, cell) is not None


def is_label(cell: str) -> bool:
    return plain(cell) in _LABEL_WORDS


def fits(cell: str, name: str) -> bool:
    """Whether a cell can stand in a column of that name."""
    if name == "flag":
        return cell in VOCABULARIES[name]
    if name in VOCABULARIES:
        return plain(cell) in VOCABULARIES[name]
    if name in _NUMBER_COLUMNS:
        return cell == "-" or is_number(cell)
    return True


def line_fits(cells: Sequence[str], names: Sequence[str]) -> bool:
    return len(cells) == len(names) and all(map(fits, cells, names))


def sample(column: pa.Array) -> pa.Array:
    """Cells spread evenly from the first row to the last."""
    rows = np.linspace(0, len(column) - 1, min(len(column), _SAMPLED_ROWS))
    return column.take(rows.round().astype(int))


def sampled_cells(column: pa.Array) -> list[str]:
    return sample(column).fill_null("").to_pylist()


def holds_labels(column: pa.Array) -> bool:
    cells = sampled_cells(column)
    return 2 * sum(map(is_label, cells)) > len(cells)


def holds_numbers(column: pa.Array) -> bool:
    cells = sampled_cells(column)
    return 2 * sum(map(is_number, cells)) > len(cells)


def holds_fractions(column: pa.Array) -> bool:
    """Whole numbers may be ids, but a column of numbers with decimal points is a measurement."""
    cells = sampled_cells(column)
    return all(map(is_number, cells)) and any("." in cell or "," in cell for cell in cells)


def holds_decisions(column: pa.Array) -> bool:
    """Whether a column only repeats numbers that stand for classes, such as 0 and 1."""
    if not any(column[0].as_py() in classes for classes in _DECISIONS):
        return False
    distinct = set(column.unique().to_pylist())
    return distinct in _DECISIONS and len(column) > len(distinct)


def may_hold_ids(column: pa.Array) -> bool:
    is_condition = {"-", "bonafide"} & set(sampled_cells(column))
    return not (is_condition or holds_labels(column) or holds_fractions(column) or holds_decisions(column))


def _is_other_kind(column: pa.Array, name: str, names: Sequence[str]) -> bool:
    """Whether a column as a whole holds something other than its name says."""
    if name in ID_COLUMNS:
        return holds_labels(column) or ("score" in names and holds_fractions(column))
    if name in SCORE_COLUMNS:
        return holds_decisions(column)
    if name in ("label", "cm_label"):
        return any(is_label(cell) and not fits(cell, name) for cell in sampled_cells(column))
    return False


def count_misfits(columns: Sequence[pa.Array], names: Sequence[str]) -> int:
    """The number of rows that have a cell which cannot stand in its column."""
    misfits = np.zeros(len(columns[0]), bool)
    for column, name in zip(columns, names):
        if name in _NUMBER_COLUMNS:
            fitting = pc.match_substring_regex(column, f"{_NUMBER}|^-$").fill_null(False)
        elif name in VOCABULARIES:
            words = [word for word in column.unique().drop_null().to_pylist() if fits(word, name)]
            fitting = pc.is_in(column, pa.array(words, pa.string()))
        else:
            continue
        misfits |= ~np.asarray(fitting)
    return int(misfits.sum())


def best_fitting(columns: Sequence[pa.Array], layouts: Sequence[list[str]]) -> list[list[str]]:
    """The layouts that the fewest rows contradict, provided that at least half of the rows fit them.

    A sample rules out most layouts cheaply, and the whole file decides between the rest. Every cell of the layout
    that remains is checked when its column is converted, where the message can name the line.
    """
    remaining = []
    for names in layouts:
        other_kinds = (_is_other_kind(column, name, names) for column, name in zip(columns, names))
        if len(names) == len(columns) and not any(other_kinds):
            remaining.append(names)
    for checked in ([sample(column) for column in columns], columns):
        misfits = [count_misfits(checked, names) for names in remaining]
        allowed = min([*misfits, len(checked[0]) // 2])
        remaining = [names for names, count in zip(remaining, misfits) if count <= allowed]
        if len(remaining) < 2:
            break
    return remaining
