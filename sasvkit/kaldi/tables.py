"""Lists as columns of text, however an editor or a spreadsheet saved them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from sasvkit.base.errors import SasvkitError, first_few, shorten
from sasvkit.kaldi import layouts
from sasvkit.kaldi.columns import encode, refuse_duplicates
from sasvkit.kaldi.text import read_blocks

SAMPLE_LINES = 50


@dataclass
class Table:
    path: Path
    columns: dict[str, pa.Array]
    has_header: bool = False

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    def __contains__(self, name: str) -> bool:
        return name in self.columns

    def where(self, row: int) -> str:
        """`file:line` of a row. It reads the file again, so it is for messages only."""
        lines = (number for block in read_blocks(self.path) for number, _ in _entries(*block))
        return f"{self.path}:{next(islice(lines, row + self.has_header, None), '?')}"

    def numbers(self, name: str) -> np.ndarray:
        cells = self[name]
        try:
            values = np.from_dlpack(cells.cast(pa.float64()))
        except pa.ArrowInvalid:
            row, cell = next((row, cell) for row, cell in enumerate(cells) if not _is_float(cell))
            raise SasvkitError(
                f"{self.where(row)}: '{shorten(cell.as_py())}' is not a number; write it like -0.25, with a point."
            ) from None
        bad = np.flatnonzero(~np.isfinite(values))
        if len(bad):
            ids = self.columns.get("test", next(iter(self.columns.values()))).take(bad[:4]).to_pylist()
            raise SasvkitError(
                f"{self.where(int(bad[0]))}: {len(bad)} values are NaN or infinite ({first_few(ids)}); "
                "compute them again."
            )
        return values

    def codes(self, name: str) -> np.ndarray:
        """A label column as positions in its vocabulary."""
        vocabulary = layouts.VOCABULARIES[name]
        indices, distinct = encode(self[name])
        words = []
        for index, word in enumerate(distinct):
            if not layouts.fits(word.as_py(), name):
                raise SasvkitError(
                    f"{self.where(int(np.argmax(indices == index)))}: unknown label '{shorten(word.as_py())}'; "
                    f"use {' or '.join(vocabulary)}."
                )
            words.append(vocabulary.index(layouts.plain(word.as_py())))
        return np.array(words, np.int8)[indices]


def _is_float(cell: pa.Scalar) -> bool:
    try:
        cell.cast(pa.float64())
    except pa.ArrowInvalid:
        return False
    return True


def _entries(first_line: int, block: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(block.split("\n"), first_line) if not layouts.is_blank(line))


def _start(path: Path) -> tuple[list[tuple[int, str]], Iterator[tuple[int, str]]]:
    """The first numbered entries, and all blocks from the one that holds them."""
    blocks = read_blocks(path)
    for block in blocks:
        if sample := list(islice(_entries(*block), SAMPLE_LINES)):
            return sample, chain([block], blocks)
    raise SasvkitError(f"{path} is empty; it needs one entry a line.")


def _without_header(blocks: Iterator[tuple[int, str]], header_line: int) -> Iterator[tuple[int, str]]:
    first_line, block = next(blocks)
    rest = block.split("\n", header_line - first_line + 1)[header_line - first_line + 1 :]
    return chain([(header_line + 1, "".join(rest))], blocks)


def _parse_tidy(block: str, layout: layouts.Layout) -> list[pa.Array] | None:
    """Arrow's parser, for a block with nothing to mend."""
    if any(mark in block for mark in '"\t \xa0' if mark != layout.separator):
        return None
    names = [str(index) for index in range(len(layout.names))]
    try:
        table = csv.read_csv(
            pa.BufferReader(block.encode()),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
            csv.ParseOptions(delimiter=layout.separator, quote_char=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    tidy = table.num_rows and not any(column.null_count for column in table.columns)
    return [column.chunk(0) for column in table.columns] if tidy else None


def _parse_lines(path: Path, first_line: int, block: str, layout: layouts.Layout) -> list[pa.Array]:
    names = layout.names
    needed = layouts.needed_columns(names)
    rows = []
    for number, line in _entries(first_line, block):
        for separator in (layout.separator, *layouts.SEPARATORS):
            cells = layouts.split(line, separator)
            if needed[-1] < len(cells) <= len(names) and all(cells[index] for index in needed):
                rows.append(cells + [""] * (len(names) - len(cells)))
                break
        else:
            raise SasvkitError(
                f"{path}:{number}: expected `{' '.join(names)}`, found '{shorten(line.strip())}'; "
                "mend or remove the line."
            )
    return [pa.array([row[index] for row in rows], pa.string()) for index in range(len(names))]


def read_table(path: Path, *accepted: str) -> Table:
    """Read a list that has one of the `accepted` layouts (see `layouts`). Every cell stays text."""
    sample, blocks = _start(path)
    layout = layouts.detect([line for _, line in sample], accepted)
    for number, line in sample[1:]:
        if any(layouts.is_only_headings(line, separator) for separator in layouts.SEPARATORS):
            raise SasvkitError(f"{path}:{number}: a header must be the first line; remove it or what is above it.")
    if layout.has_header:
        blocks = _without_header(blocks, sample[0][0])
    parts = [_parse_tidy(block, layout) or _parse_lines(path, line, block, layout) for line, block in blocks]
    if not any(len(part[0]) for part in parts):
        raise SasvkitError(f"{path} has a header and no entries.")
    columns = {name: pa.concat_arrays(column) for name, column in zip(layout.names, zip(*parts)) if name != "_"}
    return Table(path, columns, layout.has_header)


def _unquote(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim(cells, " \t\xa0,;")
    quoted = pc.and_(pc.starts_with(cells, '"'), pc.ends_with(cells, '"'))
    if not pc.any(quoted).as_py():
        return cells
    return pc.if_else(quoted, pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"'), cells)


def read_keyed(path: Path) -> Table:
    """Read `key value` lines whose value is the rest of the line, as in wav.scp. Keys are unique."""
    sample, blocks = _start(path)
    found = re.search(r"\s*[,;]|\s", sample[0][1].strip())
    separator = found[0].strip() or " " if found else " "
    has_header = layouts.is_only_headings(sample[0][1], separator)
    if has_header:
        blocks = _without_header(blocks, sample[0][0])
    keys, values = [], []
    for first_line, block in blocks:
        numbered = list(_entries(first_line, block))
        pairs = [line.split(separator if separator != " " else None, 1) for _, line in numbered]
        for (number, line), pair in zip(numbered, pairs):
            if len(pair) < 2 or layouts.is_blank(pair[1]) or len(pair[0].split()) != 1:
                raise SasvkitError(
                    f"{path}:{number}: expected an id and a value, found '{shorten(line.strip())}'; "
                    "mend or remove the line."
                )
        keys.append(_unquote(pa.array([pair[0] for pair in pairs], pa.string())))
        values.append(_unquote(pa.array([pair[1] for pair in pairs], pa.string())))
    table = Table(path, {"key": pa.concat_arrays(keys), "value": pa.concat_arrays(values)}, has_header)
    if not len(table["key"]):
        raise SasvkitError(f"{path} has a header and no entries.")
    refuse_duplicates([table["key"]], table.where, "ids")
    return table
