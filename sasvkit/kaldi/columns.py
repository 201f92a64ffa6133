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
    positions = pc.index_in(wanted, value_set=among).fill_null(-1)
    return positions.to_numpy().astype(np.int64)


def places_in_groups(groups: np.ndarray) -> np.ndarray:
    """For sorted numbers, 0 for the first of each value, 1 for the second, and so on."""
    return np.arange(len(groups)) - groups.searchsorted(groups)


def row_keys(columns: Sequence[pa.Array]) -> np.ndarray:
    """One integer for each row. Two rows get the same integer only if all their cells are equal."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        indices, distinct = encode(column)
        keys = keys * len(distinct) + indices
    return keys


def describe_rows(columns: Sequence[pa.Array], rows: np.ndarray) -> str:
    """The first few of the rows, for a message."""

    def describe(row: int) -> str:
        return " ".join(column[int(row)].as_py() for column in columns)

    return first_few(map(describe, rows))


def find_repeats(columns: Sequence[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that repeat an earlier row, and for each of them the first row like it."""
    keys = row_keys(columns)
    all_differ = np.diff(np.sort(keys)).all()
    if all_differ:
        return np.empty(0, np.int64), np.empty(0, np.int64)
    _, first_rows, groups = np.unique(keys, return_index=True, return_inverse=True)
    originals = first_rows[groups]
    repeats = np.flatnonzero(originals != np.arange(len(keys)))
    return repeats, originals[repeats]


def refuse_duplicates(columns: Sequence[pa.Array], where: Callable[[int], str], what: str) -> None:
    """Refuse repeated rows. `where` gives a row's place in its file, and `what` names the rows in the plural."""
    repeats, _ = find_repeats(columns)
    if len(repeats):
        raise SasvkitError(
            f"{where(int(repeats[0]))}: {len(repeats)} duplicate {what} ({describe_rows(columns, repeats)}); "
            "keep one line for each."
        )


def match_rows(wanted: Sequence[pa.Array], among: Sequence[pa.Array]) -> np.ndarray:
    """The position of each wanted row among other rows, or -1."""
    count = len(wanted[0])
    if all(mine.equals(theirs) for mine, theirs in zip(wanted, among)):
        return np.arange(count)
    keys = row_keys([pa.concat_arrays(pair) for pair in zip(wanted, among)])
    return find_numbers(keys[:count], keys[count:])


def find_numbers(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The position of each wanted number, or -1."""
    if not len(among):
        return np.full(len(wanted), -1)
    among_order = np.argsort(among)
    wanted_order = np.argsort(wanted)  # a search for sorted numbers stays in the processor's cache
    places = np.searchsorted(among[among_order], wanted[wanted_order])
    rows = np.empty(len(wanted), np.int64)
    rows[wanted_order] = among_order[places.clip(max=len(among) - 1)]
    return np.where(among[rows] == wanted, rows, -1)
