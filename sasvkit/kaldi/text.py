"""The text of lists: reading it in blocks, splitting lines into cells, and writing columns as lines."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.base.limits import MAX_LINE_CHARACTERS
from sasvkit.base.storage import replacing

SEPARATORS = ("\t", ";", ",", " ")  # a space stands for any run of white space
PADDING = " \t\xa0,;"
_FILE_SUFFIX = re.compile(r"\.[A-Za-z]\w{1,3}$")
_ROWS_WRITTEN_AT_ONCE = 200_000


@dataclass(frozen=True)
class Block:
    """Whole lines of a list, and the number of the first."""

    first_line: int
    text: str

    @cached_property
    def line_count(self) -> int:
        """NumPy counts several times faster than str.count, which shows on a million lines."""
        characters = np.frombuffer(self.text.encode(), np.uint8)
        return int(np.count_nonzero(characters[:-1] == ord("\n"))) + 1

    def entries(self) -> Iterator[tuple[int, str]]:
        """Yield each line that is not blank, with its number."""
        for number, line in enumerate(self.text.split("\n"), self.first_line):
            if not is_blank(line):
                yield number, line

    def numbers_of_filled_lines(self, count: int) -> np.ndarray:
        """The line numbers of the `count` lines that are not empty."""
        if count == self.line_count:
            return np.arange(self.first_line, self.first_line + count, dtype=np.int32)
        numbered = enumerate(self.text.split("\n"), self.first_line)
        return np.array([number for number, line in numbered if line], np.int32)

    def after(self, line: int) -> Block:
        """The part of the block that follows a line."""
        skipped = line - self.first_line + 1
        rest = self.text.split("\n", skipped)[skipped:]
        return Block(line + 1, "".join(rest))


def read_blocks(path: Path) -> Iterator[Block]:
    """Yield about a megabyte at a time. The file is read once from start to end, so it may be a pipe."""
    line = 1
    opener = gzip.open if path.suffix == ".gz" else open
    not_text = SasvkitError(f"{path} is not UTF-8 text; save it as plain text or CSV in UTF-8.")
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            while text := file.read(MAX_LINE_CHARACTERS):
                text += file.readline(MAX_LINE_CHARACTERS)
                if "\0" in text:
                    raise not_text
                last_line_start = text.rfind("\n", 0, -1) + 1
                if len(text) - last_line_start - 1 > MAX_LINE_CHARACTERS:
                    line += text.count("\n", 0, -1)
                    raise SasvkitError(
                        f"{path}:{line}: the line is longer than {MAX_LINE_CHARACTERS:,} characters; "
                        "a list has one entry a line."
                    )
                block = Block(line, text)
                yield block
                line += block.line_count
    except UnicodeDecodeError:
        raise not_text from None
    except EOFError, gzip.BadGzipFile, zlib.error:
        raise SasvkitError(f"{path} is not a whole gzip file; fetch it again.") from None
    except FileNotFoundError:
        raise SasvkitError(f"{path} does not exist; check the path.") from None
    except IsADirectoryError:
        raise SasvkitError(f"{path} is a folder; give the list inside it.") from None


def is_blank(line: str) -> bool:
    """Spreadsheets save an empty row as separators and quotes, and old editors end a file with Ctrl-Z."""
    return not line.strip(PADDING + '"\x1a')


def split(line: str, separator: str) -> list[str]:
    """The cells of a line, without quotes, padding or empty cells at the end."""
    if separator == " ":
        line = " ".join(line.split())
    if '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def possible_separators(line: str) -> list[str]:
    """The separators that split a line, in the order in which they are tried."""
    likely, unlikely = [], []
    for separator in SEPARATORS:
        cells = split(line, separator)
        if len(cells) < 2:
            continue
        # In `a b,c`, the comma more probably belongs to an id. Only a file's path is expected to hold spaces.
        leaves_spaces = any(re.search(r"[\s;]", cell) and not _FILE_SUFFIX.search(cell) for cell in cells)
        is_decimal_comma = separator == "," and re.search(r"\d,\d", line)
        if len(cells) > 2 or not leaves_spaces:
            likely.append(separator)
        elif not is_decimal_comma:
            unlikely.append(separator)
    return likely + unlikely or [" "]


def format_lines(columns: Sequence[pa.Array], separator: str = " ") -> Iterator[bytes]:
    """Yield the columns as lines of text. A float gets the shortest text that reads back to the same value."""
    for start in range(0, len(columns[0]), _ROWS_WRITTEN_AT_ONCE):
        cells = [column.slice(start, _ROWS_WRITTEN_AT_ONCE).cast(pa.string()) for column in columns]
        lines = pc.binary_join_element_wise(*cells, separator)
        yield ("\n".join(lines.to_pylist()) + "\n").encode()


def write_columns(path: Path, columns: Sequence[pa.Array], separator: str = " ", header: Sequence[str] = ()) -> None:
    """Write a list whole or not at all. A name that ends in .gz gets gzip."""
    with replacing(path) as temporary, temporary.open("wb") as raw:
        # The gzip header holds no name and no time, so that equal lists are equal files.
        file = gzip.GzipFile("", "wb", compresslevel=6, fileobj=raw, mtime=0) if path.suffix == ".gz" else raw
        with file:
            if header:
                file.write((separator.join(header) + "\n").encode())
            file.writelines(format_lines(columns, separator))
