"""Where `evaluate` looks up each trial's attack, gender, duration, speaker or any other condition."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.labels import SPOOF
from sasvkit.kaldi.columns import describe_rows, encode, find, strings
from sasvkit.kaldi.tables import read_keyed
from sasvkit.kaldi.trials import Trials, read_enrolments, read_key
from sasvkit.metrics.breakdown import IN_EVERY_CELL, Condition
from sasvkit.metrics.ranges import UNKNOWN, in_ranges, quartile_edges
from sasvkit.stages.durations import REMEDY
from sasvkit.stages.trial_audio import TrialAudio

DURATION = "duration"
MAX_VALUES = 30  # past that many, numbers are put into ranges, and a report has no table unasked
MAX_MEASURED = 100_000  # the audio files that a report opens unasked
NO_CONDITIONS = ("spk", "utt", "label", "uniq", "num_frames")  # of utt2* and spk2* lists
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


@dataclass
class Sources:
    """`conditions` are data directories or protocol files."""

    conditions: list[Path]
    audio: TrialAudio

    @classmethod
    def beside(cls, trials: Path, data: Path | None) -> Sources:
        """Those of a plain list: `data`, or else the list's own folder."""
        source = data or trials.parent
        return cls([source], TrialAudio((source,), (Path(), trials.parent)))


@dataclass(frozen=True)
class Division:
    """A condition, as --by names it. With `edges`, its values are numbers that are put into ranges."""

    name: str
    edges: tuple[float, ...] = ()

    @classmethod
    def parse(cls, word: str) -> Division:
        """`NAME` or `NAME:EDGE:EDGE...`."""
        name, *texts = word.split(":")
        if not texts or os.path.isfile(word):
            return cls(word)
        edges = tuple(float(text) for text in texts if re.match(_NUMBER, text))
        if len(edges) < len(texts) or not all(low < high for low, high in pairwise(edges)):
            raise SasvkitError(f"--by {word} needs rising numbers after its colons, as in duration:2:4:8.")
        return cls(name, edges)


def plain_name(word: str) -> str:
    """The condition behind a word of --by: `gender` for `data/spk2gender`, and `duration` for `utt2dur:2:4`."""
    name = re.sub(r"^(utt|spk)2", "", Path(word.partition(":")[0]).name)
    return DURATION if name == "dur" else name


@dataclass
class _Listing:
    """A file's value of one condition for each of its utterances, or else for each of its speakers."""

    path: Path
    keys: pa.Array
    values: pa.Array
    by_speaker: bool = False


def _numbers(cells: pa.Array) -> np.ndarray:
    """NaN for a cell that is no number."""
    is_number = pc.match_substring_regex(cells, _NUMBER)
    return pc.if_else(is_number, cells, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _own_column(trials: Trials, name: str) -> pa.Array | None:
    columns = trials.extras | trials.conditions
    return columns.get(DURATION if name == "dur" else name.lower())


@dataclass
class Conditions:
    """A condition is in the trials' own columns, or else in the sources. A duration may also be measured."""

    trials: Trials
    sources: Sources

    def _list_paths(self, name: str) -> Iterator[Path]:
        """The files in the data directories that may hold a condition."""
        spellings = ["dur", DURATION] if name in ("dur", DURATION) else [name]
        file_names = [f"{prefix}{each}" for prefix in ("utt2", "spk2") for each in spellings]
        for file_name in [name] if name.startswith(("utt2", "spk2")) else file_names:
            yield from (source / file_name for source in self.sources.conditions)

    @cached_property
    def _protocols(self) -> list[Trials]:
        return [read_key(source, option=None) for source in self.sources.conditions if source.is_file()]

    def _listing(self, name: str) -> _Listing | None:
        for path in [*self._list_paths(name), Path(name)]:
            if os.path.isfile(path):
                table = read_keyed(path)
                return _Listing(path, table["key"], table["value"], by_speaker=path.name.startswith("spk2"))
        for key in self._protocols:
            if (column := _own_column(key, name)) is not None:
                return _Listing(key.path, key.test, column)
        return None

    def is_column(self, name: str) -> bool:
        return _own_column(self.trials, name) is not None

    def has(self, name: str) -> bool:
        return self.is_column(name) or any(map(os.path.isfile, self._list_paths(name)))

    def names(self) -> list[str]:
        """Every condition that seems to be known."""
        names = [*self.trials.conditions, *self.trials.extras]
        for source in self.sources.conditions:
            lists = sorted(path.name for path in source.glob("*2*") if not path.suffix and path.is_file())
            names += [plain_name(name) for name in lists if name.startswith(("utt2", "spk2"))]
        for key in self._protocols:
            names += [*key.conditions, *key.extras]
        if self.sources.audio.seems_to_hold(self.trials.test[0].as_py()):
            names.append(DURATION)
        return [name for name in dict.fromkeys(names) if name not in NO_CONDITIONS]

    def _looked_up(self, listing: _Listing, needed: np.ndarray) -> pa.Array:
        if listing.by_speaker:
            keys, what = self._claimed_people(listing.keys), "speakers"
        else:
            keys, what = self.trials.test, "test utterances"
        rows = find(keys, listing.keys)
        missing = np.flatnonzero((rows < 0) & needed)
        if len(missing):
            names = describe_rows([keys], missing)
            raise SasvkitError(f"{listing.path} lacks the {what} of {len(missing)} trials ({names}); add them.")
        return listing.values.take(rows.clip(min=0))

    def _values(self, name: str) -> tuple[np.ndarray, pa.Array]:
        """Each trial's position among the distinct values, and those values. It is arbitrary where not `_divided`."""
        if (column := _own_column(self.trials, name)) is not None:
            return encode(column)
        if listing := self._listing(name):
            return encode(self._looked_up(listing, self._divided(name)))
        if name in ("dur", DURATION):
            codes, utterances = encode(self.trials.test)
            return encode(pa.array(self.sources.audio.durations(utterances).round(3)[codes]).cast(pa.string()))
        raise SasvkitError(
            f"--by {name} finds no such column, utt2{plain_name(name)} or spk2{plain_name(name)}; "
            "give that file's path, or its folder with --data."
        )

    def _divided(self, name: str) -> np.ndarray:
        """Each attack's cell has that attack's spoofs and all bona fide trials. Other conditions divide all classes."""
        if plain_name(name) == "attack":
            return np.asarray(self.trials.labels == SPOOF)
        return np.ones(len(self.trials), bool)

    def _ranged(self, name: str, integers_too: bool) -> tuple[Division, int]:
        """The condition, in quartiles if it is a duration or has many numbers, and the count of its distinct values."""
        codes, values = self._values(name)
        numbers = _numbers(values)
        known = numbers[np.asarray(pc.not_equal(values, UNKNOWN))]
        # Whole numbers may be ids, such as LibriSpeech's speakers.
        are_amounts = not np.isnan(known).any() and (integers_too or (known % 1).any())
        if plain_name(name) == DURATION:
            _require_numbers(name, values, numbers)
        elif not are_amounts or len(values) <= MAX_VALUES:
            return Division(name), len(values)
        return Division(name, tuple(quartile_edges(numbers[codes]))), len(values)

    def divisions(self, by: str) -> list[Division]:
        """The conditions in one --by: a file, a name, or several joined by commas."""
        given = map(Division.parse, [by] if os.path.isfile(by) else by.split(","))
        return [each if each.edges else self._ranged(each.name, integers_too=False)[0] for each in given]

    def require_quick(self, name: str) -> None:
        """Refuse to measure the durations of a large set."""
        if name == DURATION and not self.has(name) and len(self.trials.test.unique()) > MAX_MEASURED:
            raise SasvkitError(f"it would open over {MAX_MEASURED:,} files; ask with --by duration, or {REMEDY}.")

    def unasked_division(self, name: str) -> Division | None:
        """The division for a report that nobody asked for it. None if it would say nothing."""
        self.require_quick(name)
        division, count = self._ranged(name, integers_too=True)
        if count > MAX_VALUES and not division.edges:
            raise SasvkitError(f"it has {count} values; ask for it with --by {name}.")
        return division if count > 1 or name in ("gender", DURATION) else None

    def condition(self, division: Division) -> Condition:
        codes, values = self._values(division.name)
        names = values.to_pylist()
        if division.edges:
            numbers = _numbers(values)
            _require_numbers(division.name, values, numbers)
            codes, names = in_ranges(numbers[codes], division.edges)
        return Condition(division.name, names, np.where(self._divided(division.name), codes, IN_EVERY_CELL))

    def _speakers_of(self, ids: pa.Array) -> pa.Array:
        """An utterance stands for its speaker, where that is known."""
        if listing := self._listing("spk"):
            return pc.coalesce(listing.values.take(pc.index_in(ids, value_set=listing.keys)), ids)
        return ids

    def _claimed_people(self, listed: pa.Array) -> pa.Array:
        """Each trial's claimed speaker. An enrolment whose name is not `listed` stands for whoever speaks in it."""
        claimed = self.trials.keys[0]
        for path in (source / "enroll" for source in self.sources.conditions):
            if os.path.isfile(path):
                enrolments = {name: members[0] for name, members in read_enrolments(path).items() if members}
                rows = pc.index_in(claimed, value_set=strings(list(enrolments)))
                utterances = pc.coalesce(strings(list(enrolments.values())).take(rows), claimed)
                claimed = pc.if_else(find(claimed, listed) >= 0, claimed, utterances)
        return self._speakers_of(claimed)

    def speakers(self) -> np.ndarray:
        """A number for each trial's claimed speaker."""
        claimed = self._speakers_of(self.trials.keys[0])
        return find(claimed, pc.unique(claimed).sort())


def _require_numbers(name: str, values: pa.Array, numbers: np.ndarray) -> None:
    others = values.filter(np.isnan(numbers) & np.asarray(pc.not_equal(values, UNKNOWN)))
    if len(others):
        raise SasvkitError(
            f"--by {name} needs numbers, and '{shorten(others[0].as_py())}' is none; write it like 2.5, with a point, "
            f"or {UNKNOWN} if it is unknown."
        )
