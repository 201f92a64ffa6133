"""Validation: the dev utterances that a branch hears after each epoch, and its EER and loss on them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sasvkit.base.config import Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.kaldi.columns import describe_rows, encode, find
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import Trials, read_key
from sasvkit.metrics.curve import equal_error_point
from sasvkit.scoring.pairing import Pairing
from sasvkit.scoring.pooling import Embedded
from sasvkit.training.weighted_sets import WeightedSet

DRAWS_PER_UTTERANCE = 10
# Rows of the dev set → whether each one's audio can be read.
UsabilityCheck = Callable[[np.ndarray], np.ndarray]


class DevResult(NamedTuple):
    eer: float
    loss: float


class Validation(NamedTuple):
    """The weighted means over all dev sets and, if there are several, each one's EER by name."""

    eer: float
    loss: float
    eers: dict[str, float]

    @classmethod
    def of(cls, results: dict[WeightedSet, DevResult]) -> Validation:
        """Scores are never pooled: the largest set would decide, and an offset between sets would count as errors."""
        eer, loss = np.average(list(results.values()), axis=0, weights=[source.weight for source in results])
        eers = {source.name: result.eer for source, result in results.items()}
        return cls(float(eer), float(loss), eers if len(eers) > 1 else {})


def eer_and_loss(positives: np.ndarray, negatives: np.ndarray, cosine_scale: float | None = None) -> DevResult:
    """The loss is the class-balanced cross-entropy of the scores as logits.

    With `cosine_scale` the scores are cosines, and their logits are their scaled distances from the EER threshold.
    """
    eer, threshold = equal_error_point(positives, negatives)
    if cosine_scale:
        positives = cosine_scale * (positives - threshold)
        negatives = cosine_scale * (negatives - threshold)
    positive_loss = np.logaddexp(0, -positives).mean()
    negative_loss = np.logaddexp(0, negatives).mean()
    return DevResult(eer, float(positive_loss + negative_loss) / 2)


def _draw_trials(data: DataDir, rng: np.random.Generator) -> Trials:
    """Each utterance is tested against bona fide ones: some of its own speaker, and as many of any speaker."""
    speakers, _ = encode(data.column("utt2spk"))
    bona_fide = np.flatnonzero(~data.spoofed)
    if not len(bona_fide):
        raise SasvkitError(f"{data.path} has no bona fide speech to validate on; add some.")
    bona_fide = bona_fide[np.argsort(speakers[bona_fide], kind="stable")]

    tests = np.tile(np.arange(len(data)), DRAWS_PER_UTTERANCE)
    own_starts = speakers[bona_fide].searchsorted(speakers[tests], side="left")
    own_ends = speakers[bona_fide].searchsorted(speakers[tests], side="right")
    of_own_speaker = (own_starts + rng.random(len(tests)) * (own_ends - own_starts)).astype(int)
    of_own_speaker = of_own_speaker.clip(max=len(bona_fide) - 1)  # a speaker with only spoofs has an empty range
    of_any_speaker = rng.integers(len(bona_fide), size=len(tests))
    enrolments = bona_fide[np.concatenate([of_own_speaker, of_any_speaker])]
    tests = np.tile(tests, 2)

    labels = np.select([data.spoofed[tests], speakers[enrolments] == speakers[tests]], [SPOOF, TARGET], NONTARGET)
    trials = Trials(data.path / "utt2spk", data.ids.take(enrolments), data.ids.take(tests), labels, {})
    return trials.take(np.flatnonzero(enrolments != tests))


def _balanced_sample(labels: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """All positions of `labels` if they are within the limit, and else an equal share of the limit from each class."""
    classes = np.unique(labels)
    per_class = len(labels) if len(labels) <= limit else limit // len(classes)
    chosen = [rng.permutation(np.flatnonzero(labels == label))[:per_class] for label in classes]
    return np.sort(np.concatenate(chosen))


def _dev_trials(data: DataDir, config: Config, rng: np.random.Generator) -> Trials:
    """The set's own trials or else drawn ones, cut down if they need more than `dev_limit` utterances."""
    trials = read_key(data.path / "trials") if data.has("trials") else _draw_trials(data, rng)
    if trials.enrol is None or trials.labels is None:
        raise SasvkitError(f"{trials.path} needs lines of `enrol test target|nontarget|spoof`.")
    if config.task == "asv":
        trials = trials.take(np.flatnonzero(trials.labels != SPOOF))
    utterances = Pairing.of(trials, data.enrolments).utterances
    missing = np.flatnonzero(find(utterances, data.ids) < 0)
    if len(missing):
        raise SasvkitError(
            f"{trials.path}: {len(missing)} ids have no audio or enrolment "
            f"({describe_rows([utterances], missing)}); add them to wav.scp or enroll."
        )
    if len(utterances) <= config.training.dev_limit:
        return trials
    trial_limit = max(config.training.dev_limit // 2, 3)  # two utterances a trial, and one trial of each class
    return trials.take(_balanced_sample(np.asarray(trials.labels), trial_limit, rng))


def _usable_trials(data: DataDir, trials: Trials, usable: UsabilityCheck) -> Trials:
    """The trials whose test utterance and whole enrolment can be read."""
    pairing = Pairing.of(trials, data.enrolments)
    is_usable = usable(find(pairing.utterances, data.ids))
    if is_usable.all():
        return trials
    is_whole_model = np.logical_and.reduceat(is_usable[pairing.members], pairing.starts[:-1])
    return trials.take(np.flatnonzero(is_usable[pairing.tests] & is_whole_model[pairing.models]))


@dataclass
class DevSet:
    """The `rows` of `data` are heard. A CM is judged on their scores, and other branches on the trials of `pairing`."""

    data: DataDir
    rows: np.ndarray
    positive: np.ndarray  # which of the rows are bona fide, or which of the trials are targets
    pairing: Pairing | None
    cosine_scale: float

    @classmethod
    def choose(cls, data: DataDir, config: Config, usable: UsabilityCheck) -> DevSet:
        rng = np.random.default_rng(0)  # not the training seed, so that runs with different seeds can be compared
        if config.task == "cm":
            pairing = None
            rows = _balanced_sample(data.spoofed, config.training.dev_limit, rng)
            rows = rows[usable(rows)]
            positive = ~data.spoofed[rows]
        else:
            trials = _usable_trials(data, _dev_trials(data, config, rng), usable)
            pairing = Pairing.of(trials, data.enrolments)
            rows = find(pairing.utterances, data.ids)
            positive = np.asarray(trials.labels) == TARGET
        if positive.all() or not positive.any():
            needs = "bona fide and spoofed utterances" if config.task == "cm" else "target and non-target trials"
            raise SasvkitError(f"{data.path} needs both {needs} to choose the best epoch; add them or give --dev.")
        return cls(data, rows, positive, pairing, config.training.scale)

    def measure(self, outputs: Embedded) -> DevResult:
        """`outputs` has one row for each of `rows`."""
        if self.pairing is None:
            return eer_and_loss(outputs.scores[self.positive], outputs.scores[~self.positive])
        cosines = self.pairing.cosines(outputs.embeddings)
        return eer_and_loss(cosines[self.positive], cosines[~self.positive], self.cosine_scale)
