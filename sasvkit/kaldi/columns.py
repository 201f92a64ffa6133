"""Look-ups on columns of ids. Arrow holds them without a Python object for each."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError, first_few


def strings(values: Sequence[str]) -> pa.Array:
    return pa.array(values, pa.string())


def encode(column: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each cell's position among the distinct values, and those values in order of first appearance."""
    encoded = column.dictionary_encode()
    return np.from_dlpack(encoded.indices), encoded.dictionary


def find(wanted: pa.Array, among: pa.Array) -> np.ndarray:
    """The position of each wanted id, or -1."""
    return pc.index_in(wanted, value_set=among).fill_null(-1).to_numpy().astype(np.int64)


def row_keys(columns: Sequence[pa.Array]) -> np.ndarray:
    """One integer a row, equal where all cells are equal."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        indices, distinct = encode(column)
        keys = keys * len(distinct) + indices
    return keys


def describe_rows(columns: Sequence[pa.Array], rows: np.ndarray) -> str:
    return first_few(" ".join(column[int(row)].as_py() for column in columns) for row in rows)


def refuse_duplicates(columns: Sequence[pa.Array], where: Callable[[int], str], what: str) -> None:
    keys = row_keys(columns)
    if np.diff(np.sort(keys)).all():
        return
    repeats = np.setdiff1d(np.arange(len(keys)), np.unique(keys, return_index=True)[1])
    raise SasvkitError(
        f"{where(int(repeats[0]))}: {len(repeats)} duplicate {what} ({describe_rows(columns, repeats)}); "
        "keep one line for each."
    )


def match_rows(wanted: Sequence[pa.Array], among: Sequence[pa.Array]) -> np.ndarray:
    """The position of each wanted row among other rows, or -1."""
    if all(mine.equals(theirs) for mine, theirs in zip(wanted, among)):
        return np.arange(len(wanted[0]))
    keys = row_keys([pa.concat_arrays(pair) for pair in zip(wanted, among)])
    return find_numbers(keys[: len(wanted[0])], keys[len(wanted[0]) :])


def find_numbers(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The position of each wanted number, or -1."""
    if not len(among):
        return np.full(len(wanted), -1)
    order, asked = np.argsort(among), np.argsort(wanted)
    rows = np.empty(len(wanted), np.int64)
    rows[asked] = order[np.searchsorted(among[order], wanted[asked]).clip(max=len(among) - 1)]
    return np.where(among[rows] == wanted, rows, -1)
