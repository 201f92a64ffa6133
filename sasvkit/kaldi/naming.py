"""Names the columns of a list by its header or by the one layout that fits it, and refuses where that leaves doubt."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.kaldi import layouts
from sasvkit.kaldi.headings import ID_COLUMNS, IGNORED, LABEL_COLUMNS, SCORE_COLUMNS, column_of, is_heading, plain

# A layout's column, and the columns whose headings may stand over it besides its own.
_ALSO_HEADED = {"key": {"test"}, "cm_label": {"label"}, "flag": {"label"}, "score": {"asv", "cm"}}
_OPPOSITES = ({"enrol", "test"}, {"asv", "cm"})


@dataclass
class UnnamedTable:
    """A list that is split into columns. An empty cell is null. `option` is where the user can name the columns."""

    path: Path
    first_line: str
    header: list[str] | None
    columns: list[pa.Array]
    option: str | None

    @property
    def headed(self) -> list[str | None]:
        """The column that each heading names. It is None where the heading is unknown or there is no header."""
        if self.header is None:
            return [None] * len(self.columns)
        return [column_of(heading) for heading in self.header]

    def refusal(self, cause: str, offers: Sequence[Sequence[str]]) -> SasvkitError:
        quoted = [f'"{" ".join(names)}"' for names in offers]
        if self.option:
            commands = " or ".join(f"{self.option} {names}" for names in quoted)
            remedy = f"say what its columns are, such as {commands} (_ ignores one)"
        else:
            remedy = f"mend the list, or start it with a header line such as {' or '.join(quoted)}"
        return SasvkitError(f"{self.path}: {cause}. Its first line is '{shorten(self.first_line.strip())}'; {remedy}.")


def name_columns(table: UnnamedTable, accepted: Sequence[list[str]]) -> list[str]:
    """The names of a table's columns, from its header or else from the one accepted layout that it fits."""
    if table.header is not None:
        return _name_by_header(table, table.header, accepted)
    if len(accepted) == 1 and len(accepted[0]) == len(table.columns):
        return accepted[0]
    fitting = layouts.best_fitting(table.columns, accepted)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise table.refusal("it fits more than one layout", fitting)
    if any(map(layouts.holds_decisions, table.columns)) and _wants_scores(accepted):
        cause = "it has a column of labels or decisions, such as 0 and 1, and no known layout of scores"
    elif len(table.columns) == 2 and ["enrol", "test", "label"] in accepted and ["enrol", "test"] not in accepted:
        cause = "it has no labels such as target, nontarget, bonafide or spoof"
    else:
        cause = "it has no known layout"
    raise table.refusal(cause, [_offer(table, accepted)])


def check_given_names(table: UnnamedTable, names: list[str], accepted: Sequence[list[str]]) -> None:
    """Refuse the names that a user gave if they are too few or too many, or contradict a heading."""
    given = f'the columns "{" ".join(names)}"'
    if len(names) != len(table.columns):
        raise table.refusal(f"it has {len(table.columns)} columns, unlike {given}", [_offer(table, accepted)])
    if not _is_complete(names, accepted):
        raise table.refusal(f"{given} leave out one that is needed", [_offer(table, accepted)])
    for heading, headed, name in zip(table.header or [], table.headed, names):
        is_swapped = {headed, name} in _OPPOSITES and table.headed.count(headed) == 1
        if is_swapped or (headed in LABEL_COLUMNS and name in SCORE_COLUMNS):
            raise table.refusal(f"its heading '{heading}' contradicts {given}", [_offer(table, accepted)])


def _name_by_header(table: UnnamedTable, header: list[str], accepted: Sequence[list[str]]) -> list[str]:
    names = [name or IGNORED for name in table.headed]
    unknown = [index for index, name in enumerate(table.headed) if name is None]
    used = [name for name in names if name != IGNORED]
    is_complete = _is_complete(names, accepted) and len(used) == len(set(used))
    if is_complete and not unknown:
        return names

    # A layout may supply the meaning of unknown headings, if it agrees with all the known ones.
    agreeing = [layout for layout in accepted if _agrees(header, layout)]
    if len(accepted) > 1:
        agreeing = layouts.best_fitting(table.columns, agreeing)
    if len(agreeing) == 1 and any(map(is_heading, header)):
        return [headed if headed in SCORE_COLUMNS else name for headed, name in zip(table.headed, agreeing[0])]

    unknown_numbers = [index for index in unknown if layouts.holds_numbers(table.columns[index])]
    may_hide_the_score = _wants_scores(accepted) and "score" not in names and unknown_numbers
    if is_complete and not may_hide_the_score:
        return names
    if unknown:
        cause = f"the heading '{shorten(header[(unknown_numbers or unknown)[0]])}' is unknown"
    else:
        cause = "its header does not name each needed column once"
    raise table.refusal(cause, [_offer(table, accepted)])


def _agrees(header: list[str], layout: list[str]) -> bool:
    """Whether every heading may stand over the layout's column in its place."""
    if len(header) != len(layout):
        return False
    for heading, name in zip(header, layout):
        headed = column_of(heading)
        if name in (IGNORED, "value", "recording", plain(heading), headed) or headed in _ALSO_HEADED.get(name, ()):
            continue
        # Under an unknown heading, 1 may mean spoof, and a label beside a score may be the system's own decision.
        is_doubtful = name == "flag" or (name in LABEL_COLUMNS and "score" in layout)
        if headed is not None or is_doubtful:
            return False
    return True


def _is_complete(names: Sequence[str], accepted: Sequence[list[str]]) -> bool:
    """Whether the names include every column of some accepted layout."""
    present = {IGNORED, *names}
    if present & {"asv", "cm"}:
        present.add("score")
    if present & set(LABEL_COLUMNS):
        present.update(LABEL_COLUMNS)
    return any(present.issuperset(layout) for layout in accepted)


def _wants_scores(accepted: Sequence[list[str]]) -> bool:
    return "score" in accepted[0]


def _offer(table: UnnamedTable, accepted: Sequence[list[str]]) -> list[str]:
    """Likely names for a refusal to show. Nothing is read by them until the user gives them."""
    if len(accepted) == 1:
        return accepted[0]
    headed = table.headed
    names = [name if name == IGNORED or headed.count(name) == 1 else None for name in headed]

    def unnamed() -> list[tuple[int, pa.Array]]:
        return [(index, column) for index, column in enumerate(table.columns) if names[index] is None]

    def name_last(name: str, *kinds: layouts.ColumnTest) -> None:
        """Give the name to the last unnamed column of the first kind that the table has."""
        for is_kind in kinds:
            for index, column in reversed(unnamed()):
                if name not in names and is_kind(column):
                    names[index] = name

    if _wants_scores(accepted):
        name_last("score", layouts.holds_fractions, layouts.holds_numbers)
        name_last("label", layouts.holds_labels)
    else:
        name_last("label", layouts.holds_labels, layouts.holds_decisions)

    id_places = [index for index, column in unnamed() if layouts.may_hold_ids(column)]
    labels = layouts.sampled_cells(table.columns[names.index("label")]) if "label" in names else []
    id_names = [name for name in ID_COLUMNS if name not in names]
    if len(id_names) == 2 and (len(id_places) == 1 or "bonafide" in map(plain, labels)):
        id_names = ["test"]  # a list of utterances, whose ids are the most varied column
        id_places.sort(key=lambda index: len(table.columns[index].unique()), reverse=True)
    for index, name in zip(id_places, id_names):
        names[index] = name
    offer = [name or IGNORED for name in names]
    return offer if _is_complete(offer, accepted) else accepted[0]
