"""Trial lists, keys and enrolment lists."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF, TARGET, UTTERANCE_LABELS
from sasvkit.kaldi.columns import refuse_duplicates
from sasvkit.kaldi.tables import Table, read_keyed, read_table

TRIAL_LAYOUTS = (
    "flag enrol test",  # VoxCeleb
    "enrol test label",
    "enrol test",
    "enrol test attack label",  # ASVspoof 2019; in ASVspoof5's track 2 key the third column is the CM label
    "enrol test _ attack label",  # ASVspoof5's protocol
)
UTTERANCE_KEY_LAYOUTS = (
    "test cm_label",  # ASVspoof5's track 1 key, and utt2label
    "_ test _ attack cm_label",  # ASVspoof 2019
    "_ test _ codec _ _ _ attack cm_label _",  # ASVspoof5's protocol
)


@dataclass
class Trials:
    """Pairs to verify. A countermeasure's list has no `enrol`, and its bona fide utterances count as TARGET."""

    path: Path
    enrol: pa.Array | None
    test: pa.Array
    labels: np.ndarray | None
    conditions: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(self.test)

    @property
    def keys(self) -> list[pa.Array]:
        return [self.test] if self.enrol is None else [self.enrol, self.test]

    def take(self, rows: np.ndarray) -> "Trials":
        return replace(
            self,
            enrol=None if self.enrol is None else self.enrol.take(rows),
            test=self.test.take(rows),
            labels=None if self.labels is None else self.labels[rows],
            conditions={name: column.take(rows) for name, column in self.conditions.items()},
        )

    @classmethod
    def from_table(cls, table: Table, allow_repeats: bool = False) -> "Trials":
        if "label" in table and "enrol" in table:
            labels = table.codes("label")
        elif "flag" in table:
            labels = table.codes("flag")
        elif "cm_label" in table or "label" in table:
            table.columns.setdefault("cm_label", table.columns.get("label"))
            labels = np.array([TARGET, SPOOF], np.int8)[table.codes("cm_label")]
            table.columns.pop("enrol", None)
        else:
            labels = None
        conditions = {name: table[name] for name in ("attack", "codec") if name in table}
        if "attack" in conditions and set(pc.unique(conditions["attack"]).to_pylist()) <= set(UTTERANCE_LABELS):
            del conditions["attack"]
        trials = cls(table.path, table.columns.get("enrol"), table["test"], labels, conditions)
        if not allow_repeats:
            refuse_duplicates(trials.keys, table.where, "trials")
        return trials


def read_trials(path: Path, columns: str | None = None, allow_repeats: bool = False) -> Trials:
    return Trials.from_table(read_table(path, *TRIAL_LAYOUTS), allow_repeats)


def read_key(path: Path, columns: str | None = None) -> Trials:
    key = Trials.from_table(read_table(path, *TRIAL_LAYOUTS, *UTTERANCE_KEY_LAYOUTS))
    if key.labels is None:
        raise SasvkitError(f"{path} has no labels; a key has lines of `enrol test target|nontarget|spoof`.")
    return key


def read_enrolments(path: Path) -> dict[str, list[str]]:
    """Speaker → utterances, from `speaker utt...` with spaces or commas between the utterances."""
    table = read_keyed(path)
    return {
        speaker: list(dict.fromkeys(re.findall(r'[^\s,;"]+', utterances)))
        for speaker, utterances in zip(table["key"].to_pylist(), table["value"].to_pylist())
    }
