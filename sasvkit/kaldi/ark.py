"""Kaldi archives. Only this module imports kaldiio, and only checked numeric entries reach it.

Left alone, kaldiio runs pipes, unpickles entries and returns a truncated entry as a short one.
"""

import io
import os
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from kaldiio import matio

from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.limits import MAX_ARK_VALUES, MAX_LINE_CHARACTERS
from sasvkit.base.storage import replacing
from sasvkit.kaldi.columns import refuse_duplicates, strings
from sasvkit.kaldi.tables import Table, read_keyed

# Token → the header's layout after it, bytes a value, extra bytes a column.
_BINARY_TYPES = {
    b"FV ": (struct.Struct("<xi"), 4, 0),
    b"DV ": (struct.Struct("<xi"), 8, 0),
    b"FM ": (struct.Struct("<xixi"), 4, 0),
    b"DM ": (struct.Struct("<xixi"), 8, 0),
    b"CM ": (struct.Struct("<8xii"), 1, 8),
    b"CM2": (struct.Struct("<9xii"), 2, 0),
    b"CM3": (struct.Struct("<9xii"), 1, 0),
}
_KEY = re.compile(rb"\s*(\S+)[ \t]")
_KEY_BYTES = 4096


def _read_text_entry(file: BinaryIO) -> np.ndarray:
    lines = [file.readline(MAX_LINE_CHARACTERS)]
    size = 0
    while lines[-1] and b"]" not in lines[-1] and size < MAX_ARK_VALUES:
        lines.append(file.readline(MAX_LINE_CHARACTERS))
        size += len(lines[-1])
    if b"]" not in lines[-1]:
        raise ValueError("is cut short")
    rows = [cells for line in lines if (cells := line.strip(b"[] \t\r\n").split())]
    values = np.array(rows, dtype=np.float32)
    return values.ravel() if len(lines) == 1 else values


def _read_entry(file: BinaryIO, size: int) -> np.ndarray:
    start = file.tell()
    head = file.read(32)
    file.seek(start)
    if head.lstrip().startswith(b"["):
        return _read_text_entry(file)
    if len(head) < 10:
        raise ValueError("is cut short")
    if head[:2] != b"\0B" or head[2:5] not in _BINARY_TYPES:
        raise ValueError("is not a Kaldi vector or matrix (pickles are never read)")
    header, value_bytes, column_bytes = _BINARY_TYPES[head[2:5]]
    shape = header.unpack_from(head.ljust(32), 5)
    values = shape[0] * (shape[1] if len(shape) == 2 else 1)
    if min(shape) < 0 or values > MAX_ARK_VALUES:
        raise ValueError(f"declares the size {shape}, past the limit of {MAX_ARK_VALUES:,} values")
    length = 5 + header.size + values * value_bytes + shape[-1] * column_bytes
    if start + length > size:
        raise ValueError("is cut short")
    return matio.read_matrix_or_vector(io.BytesIO(file.read(length)))


def _checked_entry(file: BinaryIO, size: int, key: str) -> np.ndarray:
    try:
        return _read_entry(file, size)
    except (ValueError, AssertionError) as error:
        reason = str(error) or "has a damaged header"
        raise SasvkitError(f"{file.name}: entry {shorten(key)} {reason}; write the ark again.") from None


def read_entries(locations: Iterable[tuple[str, str]]) -> Iterator[tuple[str, np.ndarray]]:
    """Read `(key, "file.ark:offset")` entries, keeping the current ark open."""
    with ExitStack() as stack:
        current = None
        for key, location in locations:
            name, offset = split_location(location)
            if name != current:
                stack.close()
                if not os.path.isfile(name):
                    raise SasvkitError(f"{name}, which holds {key}, does not exist; write the ark again.")
                file = stack.enter_context(open(name, "rb"))
                current, size = name, os.path.getsize(name)
            file.seek(min(offset, size))
            yield key, _checked_entry(file, size, key)


def split_location(location: str) -> tuple[str, int]:
    name, _, offset = location.rpartition(":")
    return (name, int(offset)) if name and offset.isdecimal() else (location, 0)


def read_ark(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    size = path.stat().st_size
    with path.open("rb") as file:
        while True:
            start = file.tell()
            head = file.read(128)
            found = _KEY.match(head) or _KEY.match(head := head + file.read(_KEY_BYTES))
            if not found:
                if head.strip() or file.tell() < size:
                    raise SasvkitError(f"{path} is cut short or is no Kaldi ark (byte {start}); write it again.")
                return
            file.seek(start + found.end())
            key = found[1].decode(errors="backslashreplace")
            yield key, _checked_entry(file, size, key)


def read_scp(path: Path) -> Table:
    table = read_keyed(path)
    piped = pc.or_(pc.ends_with(table["value"], "|"), pc.starts_with(table["value"], "|"))
    if (row := pc.index(piped, True).as_py()) >= 0:
        raise SasvkitError(f"{table.where(row)}: only wav.scp may hold a pipe; write the entries to an ark.")
    return table


def _read_uniform(path: Path) -> tuple[list[str], np.ndarray] | None:
    """Ten times as fast as entry by entry, for the usual ark: whole, and float32 vectors of one length only."""
    keys: list[str] = []
    data = bytearray()
    with path.open("rb") as file:
        first = re.match(rb"\S+ (\x00BFV \x04(...\x00))", buffer := file.read(2**22), re.DOTALL)
        if not first or not (width := int.from_bytes(first[2], "little")):
            return None
        entry = re.compile(rb"(\S{1,%d}) %s" % (_KEY_BYTES, re.escape(first[1])))
        while buffer:
            start = 0
            while (found := entry.match(buffer, start)) and found.end() + 4 * width <= len(buffer):
                keys.append(found[1].decode(errors="backslashreplace"))
                start = found.end() + 4 * width
                data += buffer[found.end() : start]
            if not start:
                return None
            buffer = buffer[start:] + file.read(2**22)
    return keys, np.frombuffer(data, np.float32).reshape(len(keys), width)


def _read_any(path: Path) -> tuple[list[str], np.ndarray]:
    if path.suffix == ".scp":
        table = read_scp(path)
        entries = read_entries(zip(table["key"].to_pylist(), table["value"].to_pylist()))
    else:
        entries = read_ark(path)
    keys: list[str] = []
    data = bytearray()
    width = 0
    for key, vector in entries:
        width = width or vector.size
        if not width or vector.size != width or vector.shape[-1] != width:
            raise SasvkitError(f"{path}: {key} has the shape {vector.shape}; all must be vectors of one length.")
        keys.append(key)
        data += vector.astype(np.float32, copy=False).tobytes()
    if not keys:
        raise SasvkitError(f"{path} is empty; write it again.")
    return keys, np.frombuffer(data, np.float32).reshape(len(keys), width)


def read_vectors(path: Path) -> tuple[pa.Array, np.ndarray]:
    """The keys and (N, D) float32 vectors of an ark, or of an scp if the name ends in .scp."""
    keys, vectors = _read_uniform(path) or _read_any(path)
    ids = strings(keys)
    refuse_duplicates([ids], lambda _: str(path), "ids")
    bad = np.flatnonzero(~np.isfinite(vectors.sum(axis=1)))
    if len(bad):
        raise SasvkitError(f"{path}: {len(bad)} vectors hold NaN or infinity, first {keys[bad[0]]}; make them again.")
    return ids, vectors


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
    return pc.binary_join_element_wise(str(ark.resolve()), pa.array(offsets).cast(pa.string()), ":")
