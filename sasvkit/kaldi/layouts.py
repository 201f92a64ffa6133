"""Tells which of several layouts a list has, what separates its cells, and whether it has a header.

A layout is a string of column names. A name says what its cells hold: `label`, `cm_label`, `flag` and the score
columns have fixed vocabularies, `_` is ignored, and any other column holds ids.
"""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from sasvkit.base.labels import TRIAL_LABELS, UTTERANCE_LABELS

SEPARATORS = ("\t", " ", ",", ";")
SCORE_COLUMNS = ("score", "asv", "cm")
VOCABULARIES = {"label": TRIAL_LABELS, "cm_label": UTTERANCE_LABELS, "flag": ("1", "0")}

_HEADINGS = {
    "enrol": "enrol enroll enrolment enrollment model spk speaker claimed reference ref",
    "test": "test utt utterance filename file audio wav trial id name",
    "label": "label asvlabel sasvlabel key class trialtype type",
    "cm_label": "cmlabel",
    "attack": "attack system",
    "score": "score scores sasvscore sasv fusedscore llr",
    "asv": "asvscore asv",
    "cm": "cmscore cm",
    "_": "path location recording start end codec gender duration dur value utts utterances files",
}
_COLUMN_OF = {word: column for column, words in _HEADINGS.items() for word in words.split()}
_HEADING_SUFFIX = re.compile(r"(id|file|path|utt|utterance|name|speaker)$")
_FILE_NAME = re.compile(r"\.[A-Za-z]\w{1,3}$")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    separator: str
    has_header: bool


def plain(word: str) -> str:
    """`Bona-Fide` → `bonafide`."""
    return re.sub(r"[\s_#-]", "", word.lower())


def is_blank(line: str) -> bool:
    return not line.strip(' \t\xa0,;"\x1a')


def split(line: str, separator: str) -> list[str]:
    """The cells of a line, without quotes, padding or empty cells at the end."""
    if separator == " ":
        line = " ".join(line.split())
    quoted = '"' in line and len(line) < csv.field_size_limit()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if quoted else line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def column_of(heading: str) -> str | None:
    word = plain(heading)
    return _COLUMN_OF.get(word) or _COLUMN_OF.get(_HEADING_SUFFIX.sub("", word))


def fits(cell: str, name: str) -> bool:
    if name in VOCABULARIES:
        return (cell if name == "flag" else plain(cell)) in VOCABULARIES[name]
    if name in SCORE_COLUMNS:
        return cell == "-" or is_number(cell)
    if name in ("enrol", "test") and plain(cell) in TRIAL_LABELS + UTTERANCE_LABELS:
        return False
    # Only a file's path may hold another separator; anywhere else it means that the line was split wrongly.
    return name == "_" or not re.search(r"[\s;]|,$|^$", cell) or bool(_FILE_NAME.search(cell))


def _is_header(cells: list[str], names: list[str]) -> bool:
    known = [column_of(cell) is not None for cell in cells]
    if len(cells) == len(names) and all(map(fits, cells, names)):
        return all(known)
    values = any(is_number(cell) or plain(cell) in TRIAL_LABELS + UTTERANCE_LABELS for cell in cells)
    return len(cells) > 1 and 2 * sum(known) >= len(cells) and not values


def needed_columns(names: list[str]) -> list[int]:
    return [index for index, name in enumerate(names) if name != "_"]


def is_only_headings(line: str, separator: str) -> bool:
    cells = split(line, separator)
    return len(cells) > 1 and all(map(column_of, cells))


def _named_columns(header: list[str], layouts: list[list[str]]) -> list[str] | None:
    """The header's own column order, if it names all that some layout needs."""
    names = [column_of(cell) or "_" for cell in header]
    named = [name for name in names if name != "_"]
    stand_ins = {"score"} if {"asv", "cm"} & set(named) else set()
    covered = [layout for layout in layouts if set(layout) - {"_"} <= set(named) | stand_ins]
    return names if covered and len(named) == len(set(named)) else None


def detect(lines: Sequence[str], layouts: Sequence[str]) -> Layout:
    """The reading under which most of the first lines make sense; the earlier layout wins a tie."""
    known = [layout.split() for layout in layouts]
    best: tuple[tuple[int, int, float, bool], Layout] | None = None
    for separator in [it for it in SEPARATORS if is_only_headings(lines[0], it)] or SEPARATORS:
        rows = [split(line, separator) for line in lines]
        named = _named_columns(rows[0], known) if _is_header(rows[0], []) else None
        for names in ([named] if named else []) + known:
            header = names is named or _is_header(rows[0], names)
            shortest = needed_columns(names)[-1] + 1 if names is named else len(names)
            sized = (row for row in rows[header:] if shortest <= len(row) <= len(names))
            marks = [list(map(fits, row, names)) for row in sized]
            whole = sum(map(all, marks))
            used = len(needed_columns(names)) if names is named and whole else 0
            # A header that names too few columns must not hide the ones that a fuller layout reads.
            fitting = sum(map(sum, marks)) - len(marks) * names.count("_") / 2
            merit = (whole, used if used == len(names) else 0, fitting, header)
            if best is None or merit > best[0]:
                best = merit, Layout(names, separator, header)
    assert best is not None
    return best[1]
