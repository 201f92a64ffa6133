"""The data directories that a run is given for training and validation, with their weights and names."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sasvkit.base.errors import SasvkitError
from sasvkit.base.limits import MAX_SET_WEIGHT
from sasvkit.kaldi.datadir import DataDir


class WeightedPath(NamedTuple):
    path: Path
    weight: float = 1.0

    @classmethod
    def parse(cls, text: str) -> WeightedPath:
        """`FOLDER` or `FOLDER:WEIGHT`. A folder that exists may have a colon in its name."""
        folder, _, number = text.rpartition(":")
        if not folder or Path(text).is_dir() or "/" in number:
            return cls(Path(text))
        refusal = SasvkitError(
            f"{text}: the weight must be a number above 0 and at most {MAX_SET_WEIGHT}, as in {folder}:0.5."
        )
        try:
            weight = float(number)
        except ValueError:
            raise refusal from None
        if not 0 < weight <= MAX_SET_WEIGHT:
            raise refusal
        return cls(Path(folder), weight)

    def __str__(self) -> str:
        return str(self.path) if self.weight == 1 else f"{self.path}:{self.weight}"


@dataclass(frozen=True, eq=False)
class WeightedSet:
    """A training set's `weight` is how often an epoch draws each utterance, and a dev set's is its say in the mean.

    `prefix` goes before the set's utterance ids wherever those of several sets meet.
    """

    data: DataDir
    weight: float = 1.0
    name: str = ""
    prefix: str = ""

    def prefixed(self, reasons: dict[str, str]) -> dict[str, str]:
        """From utterance ids and why each is unusable, to the same with the prefix."""
        return {self.prefix + utterance: self.prefix + reason for utterance, reason in reasons.items()}


def read_sets(
    train: Sequence[WeightedPath], dev: Sequence[WeightedPath], allow_pipes: bool, channel: int | None
) -> tuple[list[WeightedSet], list[WeightedSet]]:
    """Each set is named after its folder, with a number if an earlier one has that name."""
    for option, given in (("--train", train), ("--dev", dev)):
        folders = [path.resolve() for path, _ in given]
        for path, _ in given:
            if folders.count(path.resolve()) > 1:
                raise SasvkitError(f"{option} names {path} twice; name it once, with a weight as in {path}:2.")

    needs_prefixes = len(train) > 1 or len(dev) > 1
    folder_names, sets = [], []
    for path, weight in [*train, *dev]:
        name = path.resolve().name
        folder_names.append(name)
        if folder_names.count(name) > 1:
            name = f"{name} ({folder_names.count(name)})"
        data = DataDir.read(path, allow_pipes, channel)
        sets.append(WeightedSet(data, weight, name, f"{name}: " if needs_prefixes else ""))
    return sets[: len(train)], sets[len(train) :]
