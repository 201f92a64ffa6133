"""Kaldi archives. Only this module imports kaldiio, and only checked numeric entries reach it.

Left alone, kaldiio runs pipes, unpickles entries and returns a truncated entry as a short one.
"""

import io
import math
import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from kaldiio import matio

from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.limits import MAX_ARK_VALUES, MAX_LINE_CHARACTERS
from sasvkit.base.storage import replacing
from sasvkit.kaldi.columns import refuse_duplicates, strings
from sasvkit.kaldi.datadir import file_and_offset
from sasvkit.kaldi.tables import Table, read_keyed

_KEY = re.compile(rb"\s*(\S+)[ \t]")
_KEY_BYTES = 4096
_BUFFER_BYTES = 2**22
_RANGE = re.compile(r"\[([\d:,]*)\]$")
_ROW_OVERSHOOT = 3  # Kaldi lets a range pass the last row by this much, because segment times are rounded


class _BinaryType(NamedTuple):
    shape_header: struct.Struct  # follows the type's token
    value_bytes: int
    column_bytes: int = 0  # a compressed matrix may have a header for each column


_BINARY_TYPES = {
    b"FV ": _BinaryType(struct.Struct("<xi"), 4),
    b"DV ": _BinaryType(struct.Struct("<xi"), 8),
    b"FM ": _BinaryType(struct.Struct("<xixi"), 4),
    b"DM ": _BinaryType(struct.Struct("<xixi"), 8),
    b"CM ": _BinaryType(struct.Struct("<8xii"), 1, 8),
    b"CM2": _BinaryType(struct.Struct("<9xii"), 2),
    b"CM3": _BinaryType(struct.Struct("<9xii"), 1),
}


def _read_text_entry(file: BinaryIO) -> np.ndarray:
    """A vector is on one line between brackets, and a matrix has a line for each row."""
    lines = [file.readline(MAX_LINE_CHARACTERS)]
    size = 0
    while lines[-1] and b"]" not in lines[-1] and size < MAX_ARK_VALUES:
        lines.append(file.readline(MAX_LINE_CHARACTERS))
        size += len(lines[-1])
    if b"]" not in lines[-1]:
        raise ValueError("is cut short")
    rows = [line.strip(b"[] \t\r\n").split() for line in lines]
    values = np.array([row for row in rows if row], dtype=np.float32)
    return values.ravel() if len(lines) == 1 else values


def _read_entry(file: BinaryIO, file_size: int) -> np.ndarray:
    start = file.tell()
    head = file.read(32)
    file.seek(start)
    if head.lstrip().startswith(b"["):
        return _read_text_entry(file)
    if len(head) < 10:
        raise ValueError("is cut short")
    binary_type = _BINARY_TYPES.get(head[2:5])
    if not head.startswith(b"\0B") or binary_type is None:
        raise ValueError("is not a Kaldi vector or matrix (pickles are never read)")
    shape = binary_type.shape_header.unpack_from(head.ljust(32), 5)
    value_count = math.prod(shape)
    if min(shape) < 0 or value_count > MAX_ARK_VALUES:
        raise ValueError(f"declares the size {shape}, past the limit of {MAX_ARK_VALUES:,} values")
    header_bytes = 5 + binary_type.shape_header.size + shape[-1] * binary_type.column_bytes
    entry_bytes = header_bytes + value_count * binary_type.value_bytes
    if start + entry_bytes > file_size:
        raise ValueError("is cut short")
    return matio.read_matrix_or_vector(io.BytesIO(file.read(entry_bytes)))


def _checked_entry(file: BinaryIO, file_size: int, key: str) -> np.ndarray:
    try:
        return _read_entry(file, file_size)
    except (ValueError, AssertionError) as error:
        reason = str(error) or "has a damaged header"
        raise SasvkitError(f"{file.name}: entry {shorten(key)} {reason}; write the ark again.") from None


def _select(values: np.ndarray, ranges: str) -> np.ndarray | None:
    """Kaldi's `first:last` rows, or `first:last,first:last` rows and columns. None if the entry has no such part."""
    slices = []
    for axis, span in enumerate(ranges.split(",")):
        if span in ("", ":"):
            slices.append(slice(None))
            continue
        bounds = re.fullmatch(r"(\d+):(\d+)", span)
        if not bounds or axis >= values.ndim:
            return None
        first, last = int(bounds[1]), int(bounds[2])
        overshoot = _ROW_OVERSHOOT if axis == 0 else 0
        if first > last or first >= values.shape[axis] or last >= values.shape[axis] + overshoot:
            return None
        slices.append(slice(first, last + 1))
    return values[tuple(slices)] if len(slices) <= values.ndim else None


def read_entries(locations: Iterable[tuple[str, str]]) -> Iterator[tuple[str, np.ndarray]]:
    """Read `(key, location)` pairs of an scp. A location is `file.ark:offset`, perhaps with a range like `[0:99]`."""
    with ExitStack() as open_ark:
        open_name = None
        for key, location in locations:
            ranges = _RANGE.search(location)
            name, offset = file_and_offset(location[: ranges.start()] if ranges else location)
            if name != open_name:
                open_ark.close()
                if not os.path.isfile(name):
                    raise SasvkitError(f"{name}, which holds {key}, does not exist; write the ark again.")
                file = open_ark.enter_context(open(name, "rb"))
                open_name, file_size = name, os.path.getsize(name)
            file.seek(min(offset or 0, file_size))
            values = _checked_entry(file, file_size, key)
            selected = _select(values, ranges[1]) if ranges else values
            if selected is None:
                raise SasvkitError(
                    f"{location}: entry {shorten(key)} has the shape {values.shape}, which the range does not fit; "
                    "mend the scp."
                )
            yield key, selected


def ark_names(locations: pa.Array) -> pa.Array:
    """The file of each location in an scp."""
    return pc.replace_substring_regex(locations, r":\d+(\[[\d:,]*\])?$", "")


def read_ark(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    file_size = path.stat().st_size
    with path.open("rb") as file:
        while True:
            start = file.tell()
            head = file.read(128)  # enough for nearly every key
            if not _KEY.match(head):
                head += file.read(_KEY_BYTES)
            found = _KEY.match(head)
            if not found:
                if head.strip() or file.tell() < file_size:
                    raise SasvkitError(f"{path} is cut short or is no Kaldi ark (byte {start}); write it again.")
                return
            file.seek(start + found.end())
            key = found[1].decode(errors="backslashreplace")
            yield key, _checked_entry(file, file_size, key)


def read_scp(path: Path) -> Table:
    table = read_keyed(path)
    piped = pc.or_(pc.ends_with(table["value"], "|"), pc.starts_with(table["value"], "|"))
    row = pc.index(piped, True).as_py()
    if row >= 0:
        raise SasvkitError(f"{table.where(row)}: only wav.scp may hold a pipe; write the entries to an ark.")
    return table


def _read_uniform(path: Path) -> tuple[list[str], np.ndarray] | None:
    """Read the usual ark, of float32 vectors of one length, ten times as fast as entry by entry; None for others."""
    keys: list[str] = []
    content = bytearray()
    with path.open("rb") as file:
        buffer = file.read(_BUFFER_BYTES)
        first = re.match(rb"\S+ (?P<header>\x00BFV \x04(?P<width>...\x00))", buffer, re.DOTALL)
        width = int.from_bytes(first["width"], "little") if first else 0
        if not first or not width:
            return None
        key_and_header = re.compile(rb"(\S{1,%d}) %s" % (_KEY_BYTES, re.escape(first["header"])))
        while buffer:
            consumed = 0
            found = key_and_header.match(buffer)
            while found and found.end() + 4 * width <= len(buffer):
                keys.append(found[1].decode(errors="backslashreplace"))
                consumed = found.end() + 4 * width
                content += buffer[found.end() : consumed]
                found = key_and_header.match(buffer, consumed)
            if not consumed:
                return None
            buffer = buffer[consumed:] + file.read(_BUFFER_BYTES)
    return keys, np.frombuffer(content, np.float32).reshape(len(keys), width)


def _read_any(path: Path) -> tuple[list[str], np.ndarray]:
    if path.suffix == ".scp":
        table = read_scp(path)
        entries = read_entries(zip(table["key"].to_pylist(), table["value"].to_pylist()))
    else:
        entries = read_ark(path)
    keys: list[str] = []
    content = bytearray()
    width = 0
    for key, vector in entries:
        width = width or vector.size
        if not width or vector.size != width or vector.shape[-1] != width:
            raise SasvkitError(f"{path}: {key} has the shape {vector.shape}; all must be vectors of one length.")
        keys.append(key)
        content += vector.astype(np.float32, copy=False).tobytes()
    if not keys:
        raise SasvkitError(f"{path} is empty; write it again.")
    return keys, np.frombuffer(content, np.float32).reshape(len(keys), width)


def read_named_vectors(path: Path) -> tuple[list[str], np.ndarray]:
    """The keys and (N, D) float32 vectors of an ark, or of an scp if the name ends in .scp."""
    keys, vectors = _read_uniform(path) or _read_any(path)
    if len(set(keys)) < len(keys):
        refuse_duplicates([strings(keys)], lambda _: str(path), "ids")
    bad = np.flatnonzero(~np.isfinite(vectors.sum(axis=1)))
    if len(bad):
        raise SasvkitError(f"{path}: {len(bad)} vectors hold NaN or infinity, first {keys[bad[0]]}; make them again.")
    return keys, vectors


def read_vectors(path: Path) -> tuple[pa.Array, np.ndarray]:
    """The same with the keys as a column. Making one imports pandas, which is too slow for `verify`."""
    keys, vectors = read_named_vectors(path)
    return strings(keys), vectors


def write_ark(path: Path, entries: Iterable[tuple[str, np.ndarray]]) -> np.ndarray:
    """Write float32 vectors or matrices and return their offsets."""
    offsets = []
    with replacing(path) as temporary, temporary.open("wb") as file:
        position = 0
        for key, array in entries:
            position += file.write(key.encode() + b" ")
            offsets.append(position)
            matio.write_array(file, np.asarray(array, np.float32))
            position = file.tell()
    return np.array(offsets, np.int64)


def scp_locations(ark: Path, offsets: np.ndarray) -> pa.Array:
    """The `file.ark:offset` of each offset, with an absolute path."""
    return pc.binary_join_element_wise(str(ark.resolve()), pa.array(offsets).cast(pa.string()), ":")
