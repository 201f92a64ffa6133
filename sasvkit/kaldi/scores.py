"""Score files, and the look-up of each trial's score in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.columns import describe_rows, match_rows, row_keys
from sasvkit.kaldi.headings import SCORE_COLUMNS
from sasvkit.kaldi.layouts import SCORE_LAYOUTS, is_absent
from sasvkit.kaldi.tables import Table, read_table
from sasvkit.kaldi.text import write_columns
from sasvkit.kaldi.trials import Trials, rows_without_repeats

# The columns of what write_scores writes. Given to read_scores, they read it whatever its ids and scores look like.
TRIAL_SCORES = "enrol test score"
UTTERANCE_SCORES = "test score"
_AUDIO_SUFFIX = r"(?i)\.(wav|flac|mp3|ogg|opus|m4a|aac|mp4|sph|amr|aiff?|caf|webm|wma)$"


@dataclass
class Scores:
    """A file's trials with its score columns: `score`, and in some formats `asv` and `cm`."""

    trials: Trials
    columns: dict[str, np.ndarray]

    def column(self, preferred: str = "score") -> np.ndarray:
        """The named column. A file's only column serves too, except that `asv` and `cm` never serve for each other."""
        if preferred in self.columns:
            return self.columns[preferred]
        names = list(self.columns)
        if len(names) == 1 and "score" in (preferred, names[0]):
            return self.columns[names[0]]
        raise SasvkitError(
            f"{self.trials.path} has no {preferred} column, only {' and '.join(names)}; "
            "give the file that has it, or fuse first."
        )

    def rows_for(self, trials: Trials) -> np.ndarray:
        """The row of each of `trials` in this file. A list of utterances serves every trial that tests them."""
        if trials is self.trials:
            return np.arange(len(trials))
        for listed, other in ((self.trials, trials), (trials, self.trials)):
            if not listed.has_ids and listed.path != other.path:
                raise SasvkitError(
                    f"{listed.path} has no ids, so its lines cannot be matched with {other.path}; "
                    "use it alone, or add the ids."
                )
        if trials.enrol is None or self.trials.enrol is None:
            wanted, mine = [trials.test], [self.trials.test]
        else:
            wanted, mine = trials.keys, self.trials.keys
        rows = match_ids(wanted, mine)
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
        utterances = row_keys([trials.test])
        score_of_utterance = np.empty(utterances.max() + 1)
        score_of_utterance[utterances] = values
        return np.allclose(values, score_of_utterance[utterances], rtol=1e-4, atol=1e-4)

    def require_one_score_an_utterance(self, values: np.ndarray) -> None:
        if not self.ignores_enrolment(self.trials, values):
            raise SasvkitError(
                f"{self.trials.path} gives one utterance several scores, so it cannot be matched to a list of "
                "utterances; use a key with `enrol test label` lines."
            )


def match_ids(wanted: Sequence[pa.Array], among: Sequence[pa.Array]) -> np.ndarray:
    """The position of each wanted row of ids, or -1. If some are missing, `u1.flac` is taken to match `u1`."""
    rows = match_rows(wanted, among)
    if rows.min() < 0:
        rows = match_rows(*zip(*map(_without_audio_suffixes, wanted, among)))
    return rows


def _without_audio_suffixes(wanted: pa.Array, listed: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Both columns without their audio suffixes, unless that would merge two ids of one, like a.wav and a.mp3."""
    stems = []
    for ids in (wanted, listed):
        stems.append(pc.replace_substring_regex(ids, _AUDIO_SUFFIX, ""))
        if len(stems[-1].unique()) < len(ids.unique()):
            return wanted, listed
    return stems[0], stems[1]


def read_scores(path: Path, columns: str | None = None, option: str | None = "--columns") -> Scores:
    """Read a score file. `option` is None where the command cannot name the columns."""
    table = read_table(path, *SCORE_LAYOUTS.values(), columns=columns, option=option)
    return _scores_of(table)


def read_score_files(paths: Sequence[Path], columns: str | None = None) -> dict[Path, Scores]:
    """Read the score files of one command. `columns` describes those of them that have that many columns."""
    tables = [
        read_table(path, *SCORE_LAYOUTS.values(), columns=columns, option="--columns", any_width=True)
        for path in dict.fromkeys(paths)
    ]
    if columns and not any(table.is_named_by_user for table in tables):
        raise SasvkitError(f'none of the score files has as many columns as --columns "{columns}"; name each one.')
    return {table.path: _scores_of(table) for table in tables}


def _scores_of(table: Table) -> Scores:
    present = [name for name in SCORE_COLUMNS if name in table and not is_absent(table[name])]
    if not present:
        raise SasvkitError(f"{table.path} holds no scores, only '-'.")
    trials = Trials.from_table(table)
    scores = {name: table.numbers(name) for name in present}
    rows = rows_without_repeats(trials, table, list(scores.values()))
    if rows is None:
        return Scores(trials, scores)
    return Scores(trials.take(rows), {name: values[rows] for name, values in scores.items()})


def read_own_scores(path: Path) -> Scores:
    """Read a file that write_scores wrote, whether it lists trials or utterances."""
    with path.open(encoding="utf-8") as file:
        line = file.readline()
    cells = line.split("\t" if "\t" in line else " ")
    return read_scores(path, UTTERANCE_SCORES if len(cells) == 2 else TRIAL_SCORES, option=None)


def write_scores(path: Path, trials: Trials, scores: np.ndarray) -> None:
    write_columns(path, [*trials.keys, pa.array(scores)], _separator(trials.keys))


def _separator(keys: Sequence[pa.Array]) -> str:
    """A tab if an id is a path with spaces, and otherwise a space."""
    has_spaces = any(pc.any(pc.match_substring(column, " ")).as_py() for column in keys)
    return "\t" if has_spaces else " "
