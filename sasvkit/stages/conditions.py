"""Where `evaluate` looks up each trial's attack, codec or speaker."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF
from sasvkit.kaldi.columns import describe_rows, encode, find
from sasvkit.kaldi.tables import read_keyed
from sasvkit.kaldi.trials import Trials, read_key
from sasvkit.metrics.breakdown import IN_EVERY_CELL, Condition


@dataclass
class _Listing:
    """A file's value of one condition for each of its utterances."""

    path: Path
    utterances: pa.Array
    values: pa.Array


def condition_names(by: str) -> list[str]:
    """The conditions in one --by: a file, a name, or several joined by commas."""
    return [by] if Path(by).is_file() else by.split(",")


@dataclass
class Conditions:
    """A condition is in the trials' own columns, or else in `sources`: data directories or protocol files."""

    trials: Trials
    sources: list[Path]

    def _listing(self, name: str) -> _Listing | None:
        file_name = f"utt2{name.removeprefix('utt2')}"
        for path in [*(source / file_name for source in self.sources), Path(name)]:
            if path.is_file():
                table = read_keyed(path)
                return _Listing(path, table["key"], table["value"])
        for source in self.sources:
            if source.is_file():
                key = read_key(source, option=None)
                if name in key.conditions:
                    return _Listing(key.path, key.test, key.conditions[name])
        return None

    def has(self, name: str) -> bool:
        if name in self.trials.conditions:
            return True
        return any((source / f"utt2{name}").is_file() for source in self.sources)

    def _values(self, name: str, needed: np.ndarray) -> pa.Array:
        """Each trial's value. It is arbitrary where it is not `needed`."""
        if name in self.trials.conditions:
            return self.trials.conditions[name]
        listing = self._listing(name)
        if listing is None:
            raise SasvkitError(f"--by {name} finds no utt2{name}; give that file's path, or its folder with --data.")
        rows = find(self.trials.test, listing.utterances)
        missing = np.flatnonzero((rows < 0) & needed)
        if len(missing):
            names = describe_rows([self.trials.test], missing)
            raise SasvkitError(
                f"{listing.path} lacks the test utterances of {len(missing)} trials ({names}); add them."
            )
        return listing.values.take(rows.clip(min=0))

    def condition(self, name: str) -> Condition:
        """Each attack's cell has that attack's spoofs and all bona fide trials. Other conditions divide all classes."""
        is_attack = Path(name).name.removeprefix("utt2") == "attack"
        divided = np.asarray(self.trials.labels == SPOOF) if is_attack else np.ones(len(self.trials), bool)
        codes, values = encode(self._values(name, divided))
        return Condition(name, values.to_pylist(), np.where(divided, codes, IN_EVERY_CELL))

    def speakers(self) -> np.ndarray:
        """A number for each trial's claimed speaker. An utterance stands for its speaker, where that is known."""
        claimed = self.trials.keys[0]
        if listing := self._listing("spk"):
            speakers = listing.values.take(pc.index_in(claimed, value_set=listing.utterances))
            claimed = pc.coalesce(speakers, claimed)
        return find(claimed, pc.unique(claimed).sort())
