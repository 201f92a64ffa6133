"""The one way in and out for the text of lists."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.base.limits import MAX_LINE_CHARACTERS
from sasvkit.base.storage import replacing


def read_blocks(path: Path) -> Iterator[tuple[int, str]]:
    """Yield whole lines, about a megabyte at a time, each block with the number of its first line."""
    line = 1
    not_text = SasvkitError(f"{path} is not UTF-8 text; save it as plain text or CSV in UTF-8.")
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            while block := file.read(MAX_LINE_CHARACTERS):
                block += file.readline(MAX_LINE_CHARACTERS)
                if "\0" in block:
                    raise not_text
                if len(block) - 2 - block.rfind("\n", 0, -1) > MAX_LINE_CHARACTERS:
                    line += block.count("\n", 0, -1)
                    raise SasvkitError(
                        f"{path}:{line}: the line is longer than {MAX_LINE_CHARACTERS:,} characters; "
                        "a list has one entry a line."
                    )
                yield line, block
                line += block.count("\n")
    except UnicodeDecodeError:
        raise not_text from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise SasvkitError(f"{path} is not a whole gzip file; fetch it again.") from None
    except FileNotFoundError:
        raise SasvkitError(f"{path} does not exist; check the path.") from None
    except IsADirectoryError:
        raise SasvkitError(f"{path} is a folder; give the list inside it.") from None


def format_lines(columns: Sequence[pa.Array], separator: str = " ") -> Iterator[bytes]:
    """Yield the columns as lines. Floats get the shortest text that reads back to the same value."""
    rows = 200_000
    for start in range(0, len(columns[0]), rows):
        cells = [column[start : start + rows].cast(pa.string()) for column in columns]
        lines = pc.binary_join_element_wise(*cells, separator)
        yield ("\n".join(lines.to_pylist()) + "\n").encode()


def write_columns(path: Path, columns: Sequence[pa.Array], separator: str = " ", header: Sequence[str] = ()) -> None:
    with replacing(path) as temporary, temporary.open("wb") as file:
        if header:
            file.write((separator.join(header) + "\n").encode())
        file.writelines(format_lines(columns, separator))
