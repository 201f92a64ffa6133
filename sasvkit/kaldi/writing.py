"""Writes a data directory: sorted bytewise, and without replacing what a user has edited."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import file_digest, locked, read_record, replacing, write_record
from sasvkit.kaldi.columns import describe_rows, encode, refuse_duplicates
from sasvkit.kaldi.text import write_columns

Lists = dict[str, Sequence[pa.Array]]
STAMP = ".lists.json"


def grouped(owners: pa.Array, members: pa.Array) -> list[pa.Array]:
    """The columns of `owner member...` lines, such as spk2utt's."""
    order = pc.sort_indices(pa.table([owners, members], ["a", "b"]), [("a", "ascending"), ("b", "ascending")])
    numbers, names = encode(owners.take(order))
    offsets = pa.array(numbers.searchsorted(np.arange(len(names) + 1)), pa.int32())
    return [names, pc.binary_join(pa.ListArray.from_arrays(offsets, members.take(order)), " ")]


def utterance_lists(source: object, ids: pa.Array, columns: Mapping[str, pa.Array]) -> Lists:
    """wav.scp and the utt2* lists in `columns`, and spk2utt."""
    refuse_duplicates([ids], lambda _: str(source), "utterances")
    for names in (ids, columns["utt2spk"]):
        if len(bad := np.flatnonzero(pc.match_substring_regex(names, r"\s|(^|[/\\])\.\.([/\\]|$)"))):
            raise SasvkitError(
                f"{source}: {len(bad)} ids hold a space or '../' ({describe_rows([names], bad)}); rename them."
            )
    order = pc.sort_indices(ids)
    ordered = ids.take(order)
    lists: Lists = {name: [ordered, column.take(order)] for name, column in columns.items()}
    return {**lists, "spk2utt": grouped(columns["utt2spk"], ids)}


def write_lists(folder: Path, lists: Lists, overwrite: bool = False) -> None:
    """All lists are written before any is renamed, and wav.scp, which makes the folder a data directory, comes last."""
    with locked(folder), ExitStack() as renames:
        known: dict[str, list[str]] = read_record(folder / STAMP).get("digests", {})
        digests: dict[str, str | None] = dict.fromkeys(known)
        for name in sorted(lists, key=lambda name: name != "wav.scp"):
            temporary = renames.enter_context(replacing(folder / name))
            write_columns(temporary, lists[name])
            digests[name] = file_digest(temporary)
        present = {name: file_digest(folder / name) for name in digests}
        edited = [name for name, found in present.items() if found not in (None, digests[name], *known.get(name, []))]
        if edited and not overwrite:
            raise SasvkitError(
                f"{folder / edited[0]} was edited or is not sasvkit's, and would be replaced; "
                "move it away, or add --overwrite."
            )
        # Both versions count as ours until the next run, in case this one is killed between two renames.
        both = {name: sorted({found for found in (present[name], digests[name]) if found}) for name in digests}
        write_record(folder / STAMP, {"digests": both})
        if present != digests:
            for name in {"wav.scp", *known} - (set(lists) - {"wav.scp"}):
                (folder / name).unlink(missing_ok=True)
