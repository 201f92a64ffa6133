"""Score files: Kaldi's, the a-dcf package's and the ASVspoof organisers'."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.columns import describe_rows, match_rows, row_keys
from sasvkit.kaldi.layouts import SCORE_COLUMNS
from sasvkit.kaldi.tables import read_table
from sasvkit.kaldi.text import write_columns
from sasvkit.kaldi.trials import Trials

SCORE_LAYOUTS = (
    "enrol test score",
    "enrol test score label",  # the a-dcf package
    "test score",  # ASVspoof5, track 1
    "enrol test cm asv score",  # ASVspoof5, track 2
    "enrol test label score",
    "test attack cm_label score",  # ASVspoof 2019 countermeasures
    "enrol test attack label score",  # SASV 2022
)


@dataclass
class Scores:
    """A file's trials with its score columns: `score`, and in some formats `asv` and `cm`."""

    trials: Trials
    columns: dict[str, np.ndarray]

    def column(self, preferred: str = "score") -> np.ndarray:
        """The named column, or else the only one."""
        if preferred in self.columns:
            return self.columns[preferred]
        if list(self.columns) == ["score"] or (preferred == "score" and len(self.columns) == 1):
            return next(iter(self.columns.values()))
        raise SasvkitError(
            f"{self.trials.path} has no {preferred} column, only {' and '.join(self.columns)}; "
            "give the file that has it, or fuse first."
        )

    def rows_for(self, trials: Trials) -> np.ndarray:
        """Where each of `trials` is in this file. A list of utterances serves every trial that tests them."""
        by_utterance = trials.enrol is None or self.trials.enrol is None
        wanted, mine = ([trials.test], [self.trials.test]) if by_utterance else (trials.keys, self.trials.keys)
        rows = match_rows(wanted, mine)
        missing = np.flatnonzero(rows < 0)
        if len(missing):
            cause = "they seem to be of different sets" if len(missing) == len(rows) else "score them too"
            raise SasvkitError(
                f"{self.trials.path} has no score for {len(missing)} of the {len(rows)} trials in {trials.path} "
                f"({describe_rows(wanted, missing)}); {cause}."
            )
        return rows

    @staticmethod
    def ignores_enrolment(trials: Trials, values: np.ndarray) -> bool:
        """Whether all trials of an utterance have one score, as a CM's do."""
        keys = row_keys([trials.test])
        some = np.empty(keys.max() + 1)
        some[keys] = values
        return np.allclose(values, some[keys], rtol=1e-4, atol=1e-4)

    def require_one_score_an_utterance(self, values: np.ndarray) -> None:
        if not self.ignores_enrolment(self.trials, values):
            raise SasvkitError(
                f"{self.trials.path} gives one utterance several scores, so it cannot be matched to a list of "
                "utterances; use a key with `enrol test label` lines."
            )


def read_scores(path: Path, columns: str | None = None) -> Scores:
    table = read_table(path, *SCORE_LAYOUTS)
    present = [name for name in SCORE_COLUMNS if name in table and not _is_absent(table[name])]
    if not present:
        raise SasvkitError(f"{path} holds no scores, only '-'.")
    return Scores(Trials.from_table(table), {name: table.numbers(name) for name in present})


def _is_absent(column: pa.Array) -> bool:
    return column[0].as_py() == "-" and len(column.unique()) == 1


def write_scores(path: Path, trials: Trials, scores: np.ndarray) -> None:
    write_columns(path, [*trials.keys, pa.array(scores)], _separator(trials.keys))


def _separator(keys: Sequence[pa.Array]) -> str:
    """Tabs, if an entry is a path with spaces."""
    return "\t" if any(pc.any(pc.match_substring(column, " ")).as_py() for column in keys) else " "
