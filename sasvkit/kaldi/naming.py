"""Names the columns of a list by its header or by the one layout that fits it, and refuses where that leaves doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.kaldi.headings import ID_COLUMNS, IGNORED, LABEL_COLUMNS, SCORE_COLUMNS, column_of, is_heading, plain
from sasvkit.kaldi.layouts import LABEL_KINDS, SCORE_KINDS, Kind, kind_of, sample, table_fits

_OPPOSITES = ({"enrol", "test"}, {"asv", "cm"}, {"is_bonafide", "is_spoof"})


@dataclass
class UnnamedTable:
    """A list that is split into columns, in which an empty cell is null."""

    path: Path
    first_line: str
    header: list[str]  # empty if there is none
    columns: list[pa.Array]
    layouts: Sequence[list[str]]  # those that the reader accepts
    option: str | None  # the command's option that names columns, if it has one

    @cached_property
    def kinds(self) -> list[Kind]:
        return [kind_of(column) for column in self.columns]

    @property
    def headed(self) -> list[str | None]:
        """The column that each heading names. It is None where the heading is unknown or there is no header."""
        if not self.header:
            return [None] * len(self.columns)
        has_attack = "attack" in map(plain, self.header)  # `system` stands for the attack only where that is missing
        return [IGNORED if has_attack and plain(cell) == "system" else column_of(cell) for cell in self.header]

    @property
    def needs_scores(self) -> bool:
        return "score" in self.layouts[0]

    def is_complete(self, names: Sequence[str]) -> bool:
        """Whether the names include every column of some accepted layout, and none of them twice."""
        used = [name for name in names if name != IGNORED]
        present = {IGNORED, *used}
        if present.intersection(SCORE_COLUMNS):
            present.add("score")
        if present.intersection(LABEL_COLUMNS) and len(self.layouts) > 1:
            present.update(LABEL_COLUMNS)
        return len(used) == len(set(used)) and any(present.issuperset(layout) for layout in self.layouts)

    def refusal(self, cause: str, offers: Sequence[Sequence[str]] = ()) -> SasvkitError:
        quoted = [f'"{" ".join(names)}"' for names in offers or _offers(self)]
        if self.option:
            commands = " or ".join(f"{self.option} {names}" for names in quoted)
            remedy = f"say what its columns are, such as {commands} (_ ignores one)"
        else:
            remedy = f"mend the list, or start it with a header line such as {' or '.join(quoted)}"
        return SasvkitError(f"{self.path}: {cause}. Its first line is '{shorten(self.first_line.strip())}'; {remedy}.")


def name_columns(table: UnnamedTable) -> list[str]:
    """The names of a table's columns, from its header or else from the one accepted layout that it fits."""
    if _is_in_only_layout(table):
        return table.layouts[0]
    if any(map(is_heading, table.header)):
        return _name_by_header(table)
    fitting = [layout for layout in table.layouts if table_fits(table.columns, table.kinds, layout)]
    if fitting and table.header:
        raise table.refusal("its first line is neither an entry nor a known header", fitting)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise table.refusal("it fits more than one layout", fitting)
    if table.needs_scores and Kind.DECISIONS in table.kinds:
        raise table.refusal("it has a column of labels or decisions, such as 0 and 1, and no known layout of scores")
    needs_labels = all(set(layout).intersection(LABEL_COLUMNS) for layout in table.layouts)
    if needs_labels and not set(table.kinds).intersection([*LABEL_KINDS, Kind.DECISIONS]):
        raise table.refusal("it has no labels such as target, nontarget, bonafide or spoof")
    raise table.refusal("it has no known layout")


def check_given_names(table: UnnamedTable, names: list[str]) -> None:
    """Refuse the names that a user gave if they are too few or too many, or contradict a heading."""
    given = f'the columns "{" ".join(names)}"'
    if len(names) != len(table.columns):
        raise table.refusal(f"it has {len(table.columns)} columns, unlike {given}")
    if not table.is_complete(names):
        raise table.refusal(f"{given} leave out one that is needed")
    for heading, headed, name in zip(table.header, table.headed, names):
        is_swapped = {headed, name} in _OPPOSITES and table.headed.count(headed) == 1
        if is_swapped or (headed in LABEL_COLUMNS and name in SCORE_COLUMNS):
            raise table.refusal(f"its heading '{heading}' contradicts {given}")


def _is_in_only_layout(table: UnnamedTable) -> bool:
    """A list such as utt2spk has one layout. It is read in that order unless a heading puts a column elsewhere."""
    layout = table.layouts[0]
    if len(table.layouts) > 1 or len(layout) != len(table.columns):
        return False
    return all(headed in (name, IGNORED) or headed not in layout for headed, name in zip(table.headed, layout))


def _name_by_header(table: UnnamedTable) -> list[str]:
    """Known headings name their columns. An unknown one is ignored, unless it may head a column that is missing."""
    names = [headed or IGNORED for headed in table.headed]
    unknown = [index for index, headed in enumerate(table.headed) if headed is None]
    likely = _likely_names(table)
    doubtful = [index for index in unknown if likely[index] != IGNORED]
    if table.is_complete(names) and not doubtful:
        return names

    # No doubt is left where the only unknown heading stands over the only column that is missing.
    # Scores that are complete without it are the exception: it could change which scores are measured, and how.
    changed = [index for index, name in enumerate(likely) if name != names[index]]
    is_only_gap = len(unknown) == 1 and changed == unknown and table.kinds[unknown[0]] != Kind.DECISIONS
    if is_only_gap and table.is_complete(likely) and not (table.needs_scores and table.is_complete(names)):
        return likely

    if unknown:
        index = (doubtful or unknown)[0]
        raise table.refusal(f"the heading '{shorten(table.header[index])}' is unknown")
    raise table.refusal("its header does not name each needed column once")


def _likely_names(table: UnnamedTable) -> list[str]:
    """The names that the headings give, and for each missing name the column that looks most like it."""
    headed = table.headed
    names = [name if name and headed.count(name) == 1 else IGNORED for name in headed]
    free = [index for index, name in enumerate(names) if name == IGNORED and headed[index] != IGNORED]

    def name_last(name: str, kinds: Sequence[Kind]) -> None:
        candidates = [index for kind in kinds for index in reversed(free) if table.kinds[index] == kind]
        if candidates and name not in names:
            names[candidates[0]] = name
            free.remove(candidates[0])

    has_labels = bool(set(names).intersection(LABEL_COLUMNS))
    if table.needs_scores:
        name_last("score", SCORE_KINDS)
    # Beside a score, labels under an unknown heading may be the system's own decisions.
    if not has_labels and not (table.needs_scores and table.header):
        name_last("label", LABEL_KINDS if table.needs_scores else [*LABEL_KINDS, Kind.DECISIONS])

    missing_ids = [name for name in ID_COLUMNS if name not in names]
    id_places = [index for index in free if _may_hold_ids(table, index)]
    label_kinds = [kind for kind, name in zip(table.kinds, names) if name in LABEL_COLUMNS]
    lists_utterances = label_kinds == [Kind.UTTERANCE_LABELS] or len(id_places) < len(missing_ids)
    if lists_utterances and "enrol" in missing_ids:
        missing_ids.remove("enrol")
        id_places.sort(key=lambda index: len(table.columns[index].unique()), reverse=True)
    text_places = [index for index in id_places if table.kinds[index] == Kind.TEXT]
    if len(text_places) >= len(missing_ids):  # then a column of integers is more likely a row number
        id_places = text_places
    for index, name in zip(id_places, missing_ids):
        names[index] = name
    return names


def _may_hold_ids(table: UnnamedTable, index: int) -> bool:
    is_condition = {"", "-", "bonafide"}.intersection(sample(table.columns[index]))
    return table.kinds[index] in (Kind.TEXT, Kind.INTEGERS) and not is_condition


def _offers(table: UnnamedTable) -> list[list[str]]:
    """Names for a refusal to show. Nothing is read by them until the user gives them."""
    names = _likely_names(table)
    if not table.is_complete(names):
        as_wide = [layout for layout in table.layouts if len(layout) == len(names)]
        return [(as_wide or table.layouts)[0]]
    if "label" in names and table.kinds[names.index("label")] == Kind.DECISIONS:
        meanings = ["is_target"] if "enrol" in names else ["is_bonafide", "is_spoof"]
        return [[meaning if name == "label" else name for name in names] for meaning in meanings]
    return [names]
