"""Lists whose first column chooses some of a set's utterances or speakers."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.kaldi.columns import strings
from sasvkit.kaldi.headings import is_heading
from sasvkit.kaldi.text import read_blocks, split

_SEPARATORS = (" ", ",", ";")  # white space comes first, since an id may hold a comma


def _first_cells(line: str) -> Iterator[str]:
    """The line's first cell under each separator."""
    return (cell for separator in _SEPARATORS for cell in split(line, separator)[:1])


def read_ids(path: Path, known: pa.Array, source: Path, skip_unknown: bool = False) -> pa.Array:
    """The first id of each line, as Kaldi reads them, so utt2spk will do. `known` are the ids of the set `source`."""
    known_ids = set(known.to_pylist())
    ids: list[str] = []
    unknown = []
    lines = (entry for block in read_blocks(path) for entry in block.entries())
    for position, (number, line) in enumerate(lines):
        if found := next((cell for cell in _first_cells(line) if cell in known_ids), None):
            ids.append(found)
        elif position or not any(map(is_heading, _first_cells(line))):  # the first line may be a header
            unknown.append((number, min(_first_cells(line), key=len, default=line)))
    if unknown:
        fault = f"{len(unknown)} ids in its first column are not in {source} ({first_few(name for _, name in unknown)})"
        if not skip_unknown:
            raise SasvkitError(f"{path}:{unknown[0][0]}: {fault}; mend them, or add --skip-unknown.")
        log(f"{path}: {fault} and are skipped.")
    elif not ids:
        raise SasvkitError(f"{path} is empty; it needs one id a line.")
    return strings(ids)
