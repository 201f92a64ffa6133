"""Writes a data directory: sorted bytewise, and without replacing what a user has edited."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import ListsStamp
from sasvkit.base.storage import file_digest, locked, replacing
from sasvkit.kaldi.columns import describe_rows, encode, refuse_duplicates
from sasvkit.kaldi.text import write_columns

Lists = dict[str, Sequence[pa.Array]]  # the columns of each file
STAMP = ".lists.json"
_SPACE_OR_PARENT_FOLDER = r"\s|(^|[/\\])\.\.([/\\]|$)"


def grouped(owners: pa.Array, members: pa.Array) -> list[pa.Array]:
    """The two columns of `owner member...` lines, such as spk2utt's."""
    pairs = pa.table({"owner": owners, "member": members})
    order = pc.sort_indices(pairs, [("owner", "ascending"), ("member", "ascending")])
    owner_numbers, distinct_owners = encode(owners.take(order))
    group_starts = owner_numbers.searchsorted(np.arange(len(distinct_owners) + 1))
    groups = pa.ListArray.from_arrays(pa.array(group_starts, pa.int32()), members.take(order))
    return [distinct_owners, pc.binary_join(groups, " ")]


def utterance_lists(source: object, ids: pa.Array, columns: Mapping[str, pa.Array]) -> Lists:
    """A list for each of `columns`, such as wav.scp and utt2spk, and spk2utt. Messages name `source`."""
    refuse_duplicates([ids], lambda _: str(source), "utterances")
    speakers = columns["utt2spk"]
    for names in (ids, speakers):
        bad = np.flatnonzero(pc.match_substring_regex(names, _SPACE_OR_PARENT_FOLDER))
        if len(bad):
            raise SasvkitError(
                f"{source}: {len(bad)} ids hold a space or '../' ({describe_rows([names], bad)}); rename them."
            )
    order = pc.sort_indices(ids)
    sorted_ids = ids.take(order)
    lists: Lists = {name: [sorted_ids, column.take(order)] for name, column in columns.items()}
    lists["spk2utt"] = grouped(speakers, ids)
    return lists


def may_repeat_ids(folder: Path) -> bool:
    """Whether the set is for a countermeasure alone, or was made of other sets. Only those record an origin."""
    stamp = ListsStamp.read(folder / STAMP)
    return stamp is not None and stamp.origin is not None


def refuse_other_set(folder: Path, origin: str | None) -> None:
    stamp = ListsStamp.read(folder / STAMP)
    if stamp and stamp.origin != origin:
        source = f", made from {stamp.origin}" if stamp.origin else ""
        raise SasvkitError(f"{folder} holds another set{source}; write this one elsewhere, or add --overwrite.")


def write_lists(
    folder: Path, lists: Lists, overwrite: bool = False, origin: str | None = None, obsolete: Sequence[str] = ()
) -> None:
    """Replace the lists that sasvkit wrote in a folder, if they have the same `origin`. The `obsolete` ones go too.

    All lists are written before any is renamed. wav.scp, which makes the folder a data directory, is renamed last.
    """
    with locked(folder), ExitStack() as renames:
        if not overwrite:
            refuse_other_set(folder, origin)
        stamp = ListsStamp.read(folder / STAMP) or ListsStamp()
        new_digests: dict[str, str | None] = dict.fromkeys([*stamp.digests, *obsolete])  # None: it is to go
        for name in sorted(lists, key=lambda name: name != "wav.scp"):  # the stack renames in reverse order
            temporary = renames.enter_context(replacing(folder / name))
            write_columns(temporary, lists[name])
            new_digests[name] = file_digest(temporary)

        old_digests = {name: file_digest(folder / name) for name in new_digests}
        own_digests = {}
        for name, old in old_digests.items():
            is_edited = old not in (None, new_digests[name], *stamp.digests.get(name, []))
            if is_edited and not overwrite:
                raise SasvkitError(
                    f"{folder / name} was edited or is not sasvkit's, and would be replaced; "
                    "move it away, or add --overwrite."
                )
            # Both versions count as sasvkit's until the next run, in case this one is killed between two renames.
            own_digests[name] = sorted({digest for digest in (old, new_digests[name]) if digest})
        ListsStamp(digests=own_digests, origin=origin).write(folder / STAMP)

        if old_digests != new_digests:
            dropped = set(new_digests) - set(lists)
            for name in ("wav.scp", *dropped):
                (folder / name).unlink(missing_ok=True)
