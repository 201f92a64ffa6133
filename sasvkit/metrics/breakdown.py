"""Metrics by attack, codec or any other condition of the test utterance."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF
from sasvkit.base.storage import Record
from sasvkit.kaldi.columns import describe_rows, encode, find
from sasvkit.kaldi.tables import read_keyed
from sasvkit.kaldi.trials import Trials, read_key
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.measure import Scored, measure

MAX_CELLS = 5000
KEPT = ("min_adcf", "sasv_eer", "sv_eer", "spf_eer", "cm_eer", "trials")


@dataclass
class Conditions:
    """Where conditions are looked up: the trials' own columns, then `sources`, data directories or protocol files."""

    trials: Trials
    sources: list[Path]

    def _listed(self, name: str) -> tuple[Path, pa.Array, pa.Array] | None:
        stem = name.removeprefix("utt2")
        for path in [*(source / f"utt2{stem}" for source in self.sources), Path(name)]:
            if path.is_file():
                table = read_keyed(path)
                return path, table["key"], table["value"]
        for key in (read_key(source) for source in self.sources if source.is_file()):
            if name in key.conditions:
                return key.path, key.test, key.conditions[name]
        return None

    def has(self, name: str) -> bool:
        return name in self.trials.conditions or any((source / f"utt2{name}").is_file() for source in self.sources)

    def values(self, name: str, needed: np.ndarray) -> pa.Array:
        """Each trial's value; any value where it is not `needed`."""
        if name in self.trials.conditions:
            return self.trials.conditions[name]
        if (listed := self._listed(name)) is None:
            raise SasvkitError(f"--by {name} finds no utt2{name}; give that file's path, or its folder with --data.")
        path, ids, values = listed
        rows = find(self.trials.test, ids)
        if len(missing := np.flatnonzero((rows < 0) & needed)):
            names = describe_rows([self.trials.test], missing)
            raise SasvkitError(f"{path} lacks the test utterances of {len(missing)} trials ({names}); add them.")
        return values.take(rows.clip(min=0))

    def speakers(self) -> np.ndarray:
        """A number for each trial's claimed speaker. An enrolment utterance counts as its speaker, if known."""
        claimed = self.trials.keys[0]
        if listed := self._listed("spk"):
            claimed = pc.coalesce(listed[2].take(pc.index_in(claimed, value_set=listed[1])), claimed)
        return find(claimed, pc.unique(claimed).sort())


def break_down(scored: Scored, conditions: Conditions, by: str, costs: CostModel) -> list[Record]:
    """One entry a cell. `by` is a condition, or two joined by a comma. An attack cuts only the spoof trials."""
    axes = []
    for name in [by] if Path(by).is_file() else by.split(","):
        cut = (scored.labels == SPOOF) | (Path(name).name.removeprefix("utt2") != "attack")
        numbers, values = encode(conditions.values(name, cut))
        axes.append([(values[int(number)].as_py(), numbers, number, ~cut) for number in np.unique(numbers[cut])])
    if (size := int(np.prod([len(axis) for axis in axes]))) > MAX_CELLS:
        raise SasvkitError(f"--by {by} would make {size:,} cells, over {MAX_CELLS:,}; use a coarser condition.")
    cells = []
    for cell in product(*(sorted(axis, key=lambda entry: entry[0]) for axis in axes)):
        rows = np.flatnonzero(np.all([(numbers == number) | uncut for _, numbers, number, uncut in cell], axis=0))
        result = measure(scored.take(rows), costs, ["eer"]) if len(rows) else {}
        cells.append({"values": [entry[0] for entry in cell], **{key: result.get(key) for key in KEPT}})
    return cells
