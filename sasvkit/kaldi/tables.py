"""Lists as columns of text, however an editor or a spreadsheet saved them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few, shorten
from sasvkit.kaldi import layouts
from sasvkit.kaldi.columns import encode, refuse_duplicates, strings
from sasvkit.kaldi.headings import (
    CONDITION_COLUMNS,
    IGNORED,
    are_all_headings,
    extra_name,
    given_words,
    is_heading,
    parse_columns,
)
from sasvkit.kaldi.naming import UnnamedTable, check_given_names, name_columns
from sasvkit.kaldi.text import PADDING, SEPARATORS, Block, is_blank, possible_separators, read_blocks, split

_OPENING_LINES = 50


@dataclass
class Table:
    """Named columns of text. `lines` has each row's line number in the file.

    `extras` are the further columns that have a name, such as gender. Only breakdowns read them.
    """

    path: Path
    columns: dict[str, pa.Array]
    lines: np.ndarray
    is_named_by_user: bool = False
    extras: dict[str, pa.Array] = field(default_factory=dict)

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def where(self, row: int) -> str:
        """The `file:line` of a row, for a message."""
        return f"{self.path}:{self.lines[row]}"

    def numbers(self, name: str) -> np.ndarray:
        """A column as finite floats."""
        cells = self[name]
        try:
            values = np.from_dlpack(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            row = next(row for row, cell in enumerate(cells) if not _is_float(cell))
            raise SasvkitError(
                f"{self.where(row)}: '{shorten(cells[row].as_py())}' is not a number; "
                "write it like -0.25, with a point."
            ) from None
        bad = np.flatnonzero(~np.isfinite(values))
        if len(bad):
            ids = self.columns.get("test", next(iter(self.columns.values())))
            raise SasvkitError(
                f"{self.where(int(bad[0]))}: {len(bad)} values are NaN or infinite "
                f"({first_few(ids.take(bad[:4]).to_pylist())}); compute them again."
            )
        return values

    def codes(self, name: str, read_as: str | None = None) -> np.ndarray:
        """A label column as its numbers in LABEL_CODES. `read_as` is the kind of label, if the name does not say it."""
        label_name = read_as or name
        indices, distinct = encode(self[name])
        codes = []
        for index, cell in enumerate(distinct):
            code = layouts.label_code(cell.as_py(), label_name)
            if code is None:
                row = int(np.argmax(indices == index))
                known = ", ".join(layouts.LABEL_CODES[label_name])
                raise SasvkitError(f"{self.where(row)}: unknown label '{shorten(cell.as_py())}'; use one of {known}.")
            codes.append(code)
        return np.array(codes, np.int8)[indices]


def _is_float(cell: pa.Scalar) -> bool:
    try:
        cell.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def read_table(
    path: Path, *accepted: str, columns: str | None = None, option: str | None = None, any_width: bool = False
) -> Table:
    """Read a list that has a header or one of the `accepted` layouts. Every cell stays text.

    `columns` names the columns of any other list. `option` is the command's option that does so, for a refusal to
    point to; without one, the refusal asks for a header line. With `any_width`, a list that is wider or narrower
    than `columns` is read as if they had not been given.
    """
    known = [layout.split() for layout in accepted]
    given = None if columns is None else parse_columns(columns, option or "--columns")
    expected = known
    if given is not None:
        expected = [given, *known] if any_width else [given]
    opening, blocks = _open(path)
    first_number, first_line = opening[0]
    separator = _separator(opening, expected)
    rows = [split(line, separator) for _, line in opening]
    header = _header(rows, expected)
    if header:
        if separator == " " and header[0] == "#":  # the header is written as a comment
            header = header[1:]
        width = len(header)
        blocks = _without_header(blocks, first_number)
    else:
        width = Counter(map(len, rows)).most_common(1)[0][0]
    if not are_all_headings(rows[0]):
        _refuse_late_header(path, opening)

    cells, lines = _join(path, (_split_block(path, block, separator, width) for block in blocks))
    unnamed = UnnamedTable(path, first_line, header, cells, known, option)
    if given is None or (any_width and len(given) != width):
        return _named_table(unnamed, name_columns(unnamed), header, lines)
    check_given_names(unnamed, given)
    if header and not any(map(is_heading, header)):
        log(f"{path}: the first line, '{shorten(first_line.strip())}', is taken as a header.")
    return replace(_named_table(unnamed, given, given_words(columns or ""), lines), is_named_by_user=True)


def _open(path: Path) -> tuple[list[tuple[int, str]], Iterator[Block]]:
    """The first few numbered lines, and all blocks from the one that holds them."""
    blocks = read_blocks(path)
    for block in blocks:
        opening = list(islice(block.entries(), _OPENING_LINES))
        if opening:
            return opening, chain([block], blocks)
    raise SasvkitError(f"{path} is empty; it needs one entry a line.")


def _without_header(blocks: Iterator[Block], header_line: int) -> Iterator[Block]:
    return chain([next(blocks).after(header_line)], blocks)


def _separator(opening: list[tuple[int, str]], expected: Sequence[list[str]]) -> str:
    """The header's separator, or else the one that gives most lines an expected layout."""
    first_line = opening[0][1]
    for separator in possible_separators(first_line):
        if are_all_headings(split(first_line, separator)):
            return separator
    for separator in possible_separators(first_line):
        if sum(map(is_heading, split(first_line, separator))) > 1:  # a header that also has the user's own columns
            return separator
    fitting_lines: Counter[str] = Counter()
    for _, line in opening:
        for separator in possible_separators(line):
            cells = split(line, separator)
            if any(layouts.line_fits(cells, names) for names in expected):
                fitting_lines[separator] += 1
                break
    return fitting_lines.most_common(1)[0][0] if fitting_lines else possible_separators(first_line)[0]


def _header(rows: list[list[str]], expected: Sequence[list[str]]) -> list[str]:
    """The first of the rows if it is a header, and otherwise an empty list."""
    first, *others = rows
    if are_all_headings(first):
        return first
    is_entry = any(layouts.line_fits(first, names) for names in expected)
    if is_entry or len(first) < 2 or any(map(layouts.is_number, first)):
        return []
    if any(map(is_heading, first)):
        return first
    # Unknown words are headings unless they look like an entry with a mistake: a label, or an id that comes again.
    recurs = any(cell == later for row in others for cell, later in zip(first, row))
    return [] if recurs or any(map(layouts.is_label, first)) else first


def _refuse_late_header(path: Path, opening: list[tuple[int, str]]) -> None:
    for number, line in opening[1:]:
        if any(are_all_headings(split(line, separator)) for separator in SEPARATORS):
            raise SasvkitError(f"{path}:{number}: a header must be the first line; remove it or what is above it.")


_Rows = tuple[list[pa.Array], np.ndarray]  # columns, and each row's line number


def _split_block(path: Path, block: Block, separator: str, width: int) -> _Rows:
    """Split a block into `width` columns. Cells that are empty or missing become null."""
    columns = _split_tidy_block(block, separator, width)
    if columns:
        return columns, block.numbers_of_filled_lines(len(columns[0]))
    numbers, split_lines = [], []
    for number, line in block.entries():
        cells = split(line, separator)
        if len(cells) != width:
            cells = _split_odd_line(f"{path}:{number}", line, cells, width)
        numbers.append(number)
        split_lines.append(cells)
    for index in range(width):
        columns.append(pa.array([cells[index] or None for cells in split_lines], pa.string()))
    return columns, np.array(numbers, np.int32)


def _split_tidy_block(block: Block, separator: str, width: int) -> list[pa.Array]:
    """Split a block with Arrow's fast parser. The result is empty if any line has quotes, padding or gaps."""
    if any(mark in block.text for mark in '"\t \xa0' if mark != separator):
        return []
    names = [str(index) for index in range(width)]
    try:
        table = csv.read_csv(
            pa.BufferReader(block.text.encode()),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            csv.ParseOptions(delimiter=separator, quote_char=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return []
    if not table.num_rows or any(column.null_count for column in table.columns):
        return []
    return [column.chunk(0) for column in table.columns]


def _split_odd_line(where: str, line: str, cells: list[str], width: int) -> list[str]:
    """A line of another width may come from a list with another separator, or lack its last cells."""
    if len(cells) > width:
        raise SasvkitError(
            f"{where}: expected {width} columns, found {len(cells)} in '{shorten(line.strip())}'; "
            "mend or remove the line."
        )
    for separator in SEPARATORS:
        if len(split(line, separator)) == width:
            return split(line, separator)
    return cells + [""] * (width - len(cells))


def _join(path: Path, parts: Iterable[_Rows]) -> _Rows:
    blocks, numbers = zip(*parts)
    lines = np.concatenate(numbers)
    if not len(lines):
        raise SasvkitError(f"{path} has a header and no entries.")
    return [pa.concat_arrays(pieces) for pieces in zip(*blocks)], lines


def _extras(columns: list[pa.Array], names: list[str], headings: list[str]) -> dict[str, pa.Array]:
    extras: dict[str, pa.Array] = {}
    for index, column in enumerate(columns):
        if names[index] != IGNORED:
            continue
        if headings:
            name = extra_name(headings[index])
        else:  # ASVspoof5's protocols have such a column
            name = "gender" if set(layouts.sample(column)) <= {"F", "M"} else None
        if name:
            extras.setdefault(name, column.fill_null("-") if column.null_count else column)
    return extras


def _named_table(table: UnnamedTable, names: list[str], headings: list[str], lines: np.ndarray) -> Table:
    """Keep the columns that are not ignored. Under a header, a condition may be left empty where none applies."""
    path, columns = table.path, table.columns
    named = {}
    for name, column in zip(names, columns):
        if name in CONDITION_COLUMNS and table.header:
            named[name] = column.fill_null("-")
        elif name != IGNORED:
            named[name] = column
    for column in named.values():
        if column.null_count:
            row = pc.index(column.is_null(), True).as_py()
            found = " ".join(cells[row].as_py() or "" for cells in columns)
            raise SasvkitError(
                f"{path}:{lines[row]}: expected `{' '.join(names)}`, found '{shorten(found.strip())}'; "
                "mend or remove the line."
            )
    return Table(path, named, lines, extras=_extras(columns, names, headings))


def read_keyed(path: Path) -> Table:
    """Read `key value` lines whose value is the rest of the line, as in wav.scp. Keys are unique."""
    opening, blocks = _open(path)
    first_number, first_line = opening[0]
    # The key holds no separator, so the first one on the line is the list's.
    punctuation = re.match(r"[^\s,;]*\s*([,;])", first_line.strip())
    separator = punctuation[1] if punctuation else None
    if are_all_headings(split(first_line, separator or " ")):
        blocks = _without_header(blocks, first_number)
    (keys, values), lines = _join(path, (_split_keyed_block(path, block, separator) for block in blocks))
    table = Table(path, {"key": keys, "value": values}, lines)
    refuse_duplicates([keys], table.where, "ids")
    return table


def _split_keyed_block(path: Path, block: Block, separator: str | None) -> _Rows:
    """Split each line once, at `separator` or else at white space."""
    keys, values, numbers = [], [], []
    for number, line in block.entries():
        pair = line.split(separator, 1)
        if len(pair) < 2 or is_blank(pair[1]) or len(pair[0].split()) != 1:
            raise SasvkitError(
                f"{path}:{number}: expected an id and a value, found '{shorten(line.strip())}'; "
                "mend or remove the line."
            )
        keys.append(pair[0])
        values.append(pair[1])
        numbers.append(number)
    return [_unquote(strings(keys)), _unquote(strings(values))], np.array(numbers, np.int32)


def _unquote(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim(cells, PADDING)
    quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if not pc.any(quoted).as_py():
        return cells
    inside = pc.utf8_slice_codeunits(cells, 1, -1)
    return pc.if_else(quoted, pc.replace_substring(inside, '""', '"'), cells)
