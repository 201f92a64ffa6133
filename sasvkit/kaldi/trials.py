"""Trial lists, keys and enrolment lists."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF, TARGET
from sasvkit.kaldi.columns import describe_rows, find_repeats, refuse_duplicates
from sasvkit.kaldi.headings import CONDITION_COLUMNS, LABEL_COLUMNS
from sasvkit.kaldi.layouts import KEY_LAYOUTS, TRIAL_LAYOUTS, Kind, holds_flags, is_label, kind_of
from sasvkit.kaldi.tables import Table, read_keyed, read_table


@dataclass
class Trials:
    """Pairs to verify. A countermeasure's list has no `enrol`, and its bona fide utterances count as TARGET.

    In a file of only scores and labels, line numbers stand in for the ids, and `has_ids` is false.
    `conditions` are the columns of published protocols, and `extras` those that a user has added.
    """

    path: Path
    enrol: pa.Array | None
    test: pa.Array
    labels: np.ndarray | None
    conditions: dict[str, pa.Array]
    has_ids: bool = True
    extras: dict[str, pa.Array] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.test)

    @property
    def keys(self) -> list[pa.Array]:
        """The columns that tell one trial from another."""
        return [self.test] if self.enrol is None else [self.enrol, self.test]

    def take(self, rows: np.ndarray) -> Trials:
        return replace(
            self,
            enrol=None if self.enrol is None else self.enrol.take(rows),
            test=self.test.take(rows),
            labels=None if self.labels is None else self.labels[rows],
            conditions={name: column.take(rows) for name, column in self.conditions.items()},
            extras={name: column.take(rows) for name, column in self.extras.items()},
        )

    @classmethod
    def from_table(cls, table: Table) -> Trials:
        """One trial for each row of the table, repeats included."""
        labels, labels_utterances = _labels(table)
        has_ids = "test" in table
        if has_ids:
            enrol, test = table.columns.get("enrol"), table["test"]
        else:
            enrol = test = pa.array(table.lines).cast(pa.string())
        # Beside bonafide and spoof labels, a speaker is the utterance's own, and nobody is enrolled.
        enrol = None if labels_utterances else enrol
        return cls(table.path, enrol, test, labels, _conditions(table), has_ids, table.extras)


def _labels(table: Table) -> tuple[np.ndarray | None, bool]:
    """The table's labels, if it has any, and whether they are those of utterances rather than of trials."""
    name = next((name for name in LABEL_COLUMNS if name in table), None)
    if name is None:
        return None, False
    read_as = _meaning_of_label(table) if name == "label" else name
    if read_as == "is_target" and "test" in table and "enrol" not in table:
        raise SasvkitError(
            f"{table.path} labels utterances with 0 and 1, and either may mean spoof; call that column is_bonafide "
            "or is_spoof, in the header or in --key-columns (for a score file, --columns)."
        )
    codes = table.codes(name, read_as)
    if read_as in ("label", "is_target"):
        return codes, False
    return np.array([TARGET, SPOOF], np.int8)[codes], True


def _meaning_of_label(table: Table) -> str:
    """A header or --columns may call any kind of label `label`. The cells tell which it is."""
    column = table["label"]
    kind = kind_of(column)
    if holds_flags(column):
        return "is_target"
    if kind == Kind.DECISIONS:
        raise SasvkitError(
            f"{table.path}: its labels are numbers, which do not say what class they stand for; write them as "
            "target, nontarget, bonafide or spoof, or ignore their column with _ in --columns."
        )
    if kind == Kind.UTTERANCE_LABELS or ("test" in table and "enrol" not in table):
        return "cm_label"
    return "label"


def _conditions(table: Table) -> dict[str, pa.Array]:
    conditions = {name: table[name] for name in CONDITION_COLUMNS if name in table}
    # In ASVspoof5's track 2 key, the place of the attack holds the CM label.
    if "attack" in conditions and all(is_label(cell.as_py()) for cell in conditions["attack"].unique()):
        del conditions["attack"]
    return conditions


def rows_without_repeats(trials: Trials, table: Table, scores: Sequence[np.ndarray] = ()) -> np.ndarray | None:
    """The rows that count each trial once, or None if no trial repeats. Repeats that disagree are refused."""
    repeats, originals = find_repeats(trials.keys)
    if not len(repeats):
        return None
    disagree = np.zeros(len(repeats), bool)
    for values in (*scores, trials.labels):
        if values is not None:
            disagree |= values[repeats] != values[originals]
    for column in trials.conditions.values():
        disagree |= np.asarray(column.take(repeats)) != np.asarray(column.take(originals))
    if disagree.any():
        rows = repeats[disagree]
        raise SasvkitError(
            f"{table.where(rows[0])}: {len(rows)} duplicate trials ({describe_rows(trials.keys, rows)}) disagree "
            "with an earlier line; keep one line for each."
        )
    log(f"{table.path}: {len(repeats)} repeated trials ({describe_rows(trials.keys, repeats)}) are counted once.")
    return np.delete(np.arange(len(trials)), repeats)


def read_trials(
    path: Path, columns: str | None = None, allow_repeats: bool = False, option: str | None = "--columns"
) -> Trials:
    """Read pairs to score, with or without labels.

    A repeated trial is refused, or with `allow_repeats` kept once. `option` is None where the command cannot name
    the columns.
    """
    table = read_table(path, *TRIAL_LAYOUTS.values(), columns=columns, option=option)
    trials = Trials.from_table(table)
    if trials.enrol is None:
        raise SasvkitError(
            f"{path} labels utterances, not trials; here a line is `enrol test [target|nontarget|spoof]`."
        )
    if not allow_repeats:
        refuse_duplicates(trials.keys, table.where, "trials")
        return trials
    rows = rows_without_repeats(trials, table)
    return trials if rows is None else trials.take(rows)


def read_key(path: Path, columns: str | None = None, option: str | None = "--key-columns") -> Trials:
    """Read labelled trials or utterances. `option` is None where the command cannot name the columns."""
    table = read_table(path, *KEY_LAYOUTS.values(), columns=columns, option=option)
    key = Trials.from_table(table)
    rows = rows_without_repeats(key, table)
    return key if rows is None else key.take(rows)


def read_enrolments(path: Path) -> dict[str, list[str]]:
    """Each speaker's utterances, from `speaker utterance...` lines with spaces or commas between the utterances."""
    table = read_keyed(path)
    enrolments = {}
    for speaker, listed in zip(table["key"].to_pylist(), table["value"].to_pylist()):
        utterances = re.findall(r'[^\s,;"]+', listed)
        enrolments[speaker] = list(dict.fromkeys(utterances))
    return enrolments
