"""What every kind of branch offers. The rest of sasvkit knows branches only through these classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import BackboneInfo, EpochResult, ParameterCounts, Task, TrainingData
from sasvkit.branches.options import ModelOptions
from sasvkit.kaldi.trials import Trials
from sasvkit.scoring.as_norm import Cohort
from sasvkit.scoring.pairing import Pairing
from sasvkit.scoring.pooling import WindowOutputs


@dataclass
class ModelSummary:
    """The model from elsewhere that a branch is made of."""

    kind: str
    source: str
    revision: str | None
    fingerprint: str

    def describe(self, source: str | None = None) -> str:
        revision = f", revision {self.revision[:12]}" if self.revision else ""
        return f"{source or self.source} ({self.kind}{revision}, fingerprint {self.fingerprint[:12]})"


@dataclass
class Summary:
    """What `info`, the report and the model card say about a branch."""

    state: str
    backbone: BackboneInfo | None = None
    parameters: ParameterCounts | None = None
    data: TrainingData | None = None
    history: list[EpochResult] = field(default_factory=list)
    layer_weights: dict[str, list[float]] = field(default_factory=dict)
    model: ModelSummary | None = None


@dataclass
class EmbeddingTable:
    """A branch's unit embeddings (M, E) and CM scores (M,), of which utterance u has row `rows[u]`.

    A set's embeddings can take gigabytes, so the rows are pointed at and not copied.
    """

    vectors: np.ndarray
    scores: np.ndarray
    rows: np.ndarray


@dataclass
class TrialInputs:
    """The trials that a branch is to score.

    `embeddings(name)` gives the named branch's table for the pairing's utterances. `listed` has the trials' ids; it is
    None for recordings that come with no list. With a `cohort`, speaker scores are AS-normalised.
    """

    pairing: Pairing
    embeddings: Callable[[str], EmbeddingTable]
    listed: Trials | None = None
    cohort: Cohort | None = None


class Branch(ABC):
    """A finished branch: a folder whose files give a score for each trial."""

    FILES: ClassVar[tuple[str, ...]]  # the first one is written last, and marks the branch as finished
    RUNS_IN_TORCH: ClassVar[bool] = False  # whether `export` has something to trace

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name

    @classmethod
    def is_in(cls, folder: Path) -> bool:
        return (folder / cls.FILES[0]).is_file()

    @property
    @abstractmethod
    def task(self) -> Task: ...

    @property
    @abstractmethod
    def digest(self) -> str:
        """It changes whenever the branch would give other outputs."""

    @property
    @abstractmethod
    def summary(self) -> Summary: ...

    @property
    def inputs(self) -> dict[str, str]:
        """The name and digest of each branch whose embeddings this one reads."""
        return {}

    def embeddings(self, ids: pa.Array, extracted: Mapping[str, EmbeddingTable]) -> EmbeddingTable:
        """The embeddings of the utterances `ids`. `extracted` has those of all branches that hear audio."""
        raise SasvkitError(f"{self.folder} has no embeddings of its own; name another branch.")

    def score(self, trials: TrialInputs) -> np.ndarray:
        """One score (T,) for each trial: the CM's score of the test utterance, or else a cosine."""
        table = trials.embeddings(self.name)
        pairing = trials.pairing.pointing_at(table.rows)
        if self.task == "cm":
            return table.scores[pairing.tests]
        if trials.cohort:
            return trials.cohort.scores(pairing, table.vectors).astype(np.float32)
        return pairing.cosines(table.vectors)

    def listed_scores(self, ids: pa.Array) -> np.ndarray | None:
        """For a CM that hears no audio, its scores of the utterances `ids`; None unless it has them all."""
        return None

    def require_current(self, options: ModelOptions) -> None:  # noqa: B027 (most kinds hold all that they need)
        """Refuse a branch whose model lies outside its folder and is no longer the one that was imported."""

    def copy_to(self, folder: Path) -> None:
        """Write all that the branch needs to work in another experiment or a pack."""
        raise SasvkitError(f"{self.folder} depends on stored lists and cannot be moved; leave it out.")


class Embedder(ABC):
    """The loaded models of one or more branches that share their work. It owns their front end."""

    names: Sequence[str]
    precision: str = "fp32"
    max_pause: int | None = None  # in samples; longer pauses are left out
    reads_filterbanks: bool = False  # whether a signal may be cached log-mel frames (F, 80) in place of samples

    @abstractmethod
    def __call__(self, signals: Iterable[np.ndarray], names: Sequence[str]) -> dict[str, WindowOutputs]:
        """The named branches' outputs for one or more recordings of 16 kHz samples (S,), read as they are needed."""


class AudioBranch(Branch):
    """A branch that hears audio."""

    @classmethod
    @abstractmethod
    def load(cls, wanted: Sequence[Self], others: Sequence[Self], options: ModelOptions) -> list[Embedder]:
        """Embedders for `wanted`. They also serve those of `others` that can share a model with them."""

    @property
    @abstractmethod
    def keeps_pauses(self) -> bool:
        """Whether its own settings make it hear long pauses."""

    def accepted_precisions(self, asked: str) -> tuple[str, ...]:
        """The precisions of stored embeddings that will do when `--precision` is `asked`."""
        return ("fp32", "bf16") if asked == "auto" else (asked,)

    def embeddings(self, ids: pa.Array, extracted: Mapping[str, EmbeddingTable]) -> EmbeddingTable:
        return extracted[self.name]


def audio_branches(branches: Iterable[Branch]) -> list[AudioBranch]:
    return [branch for branch in branches if isinstance(branch, AudioBranch)]
