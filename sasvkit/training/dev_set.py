"""Validation: the dev utterances that a branch hears after each epoch, and its EER and loss on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sasvkit.base.config import Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.kaldi.columns import describe_rows, encode, find
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import Trials, read_key
from sasvkit.metrics.curve import equal_error_point
from sasvkit.scoring.pairing import Pairing

PAIRS_AN_UTTERANCE = 10


def eer_and_loss(wanted: np.ndarray, unwanted: np.ndarray, cosine_scale: float | None = None) -> tuple[float, float]:
    """The loss is the class-balanced cross-entropy. Cosines become logits as scaled distances from the EER point."""
    rate, threshold = equal_error_point(wanted, unwanted)
    if cosine_scale:
        wanted, unwanted = cosine_scale * (wanted - threshold), cosine_scale * (unwanted - threshold)
    return rate, float(np.logaddexp(0, -wanted).mean() + np.logaddexp(0, unwanted).mean()) / 2


def _drawn_trials(data: DataDir, rng: np.random.Generator) -> Trials:
    """For a set without a trial list: each utterance against bona fide ones of its own and of other speakers."""
    speakers = encode(data.column("utt2spk"))[0]
    genuine = np.flatnonzero(~data.spoofed)
    genuine = genuine[np.argsort(speakers[genuine], kind="stable")]
    if not len(genuine):
        raise SasvkitError(f"{data.path} has no bona fide speech to validate on; add some.")
    tests = np.tile(np.arange(len(data)), PAIRS_AN_UTTERANCE)
    first, last = (speakers[genuine].searchsorted(speakers[tests], side) for side in ("left", "right"))
    own = (first + rng.random(len(tests)) * (last - first)).astype(int).clip(max=len(genuine) - 1)
    enrols = genuine[np.concatenate([own, rng.integers(len(genuine), size=len(tests))])]
    tests = np.tile(tests, 2)
    labels = np.select([data.spoofed[tests], speakers[enrols] == speakers[tests]], [SPOOF, TARGET], NONTARGET)
    trials = Trials(data.path / "utt2spk", data.ids.take(enrols), data.ids.take(tests), labels, {})
    return trials.take(np.flatnonzero(enrols != tests))


def _limited(labels: np.ndarray, limit: int, rng: np.random.Generator) -> np.ndarray:
    """At most `limit` positions, as evenly as can be from the classes."""
    classes = np.unique(labels)
    share = len(labels) if len(labels) <= limit else limit // len(classes)
    return np.sort(np.concatenate([rng.permutation(np.flatnonzero(labels == label))[:share] for label in classes]))


@dataclass
class DevSet:
    """`rows` of `data` are heard. `wanted` marks the bona fide ones or, with a `pairing`, the target trials."""

    data: DataDir
    rows: np.ndarray
    wanted: np.ndarray
    pairing: Pairing | None
    scale: float

    @classmethod
    def choose(cls, data: DataDir, config: Config, usable: Callable[[np.ndarray], np.ndarray]) -> "DevSet":
        """`usable(rows)` tells which of those rows have audio that can be read."""
        rng, limit = np.random.default_rng(0), config.training.dev_limit
        if config.task == "cm":
            rows = _limited(data.spoofed, limit, rng)
            rows = rows[usable(rows)]
            chosen = cls(data, rows, ~data.spoofed[rows], None, config.training.scale)
        else:
            trials = read_key(data.path / "trials") if data.has("trials") else _drawn_trials(data, rng)
            if trials.enrol is None or trials.labels is None:
                raise SasvkitError(f"{trials.path} needs lines of `enrol test target|nontarget|spoof`.")
            if config.task == "asv":
                trials = trials.take(np.flatnonzero(trials.labels != SPOOF))
            chosen = cls._from_trials(data, trials, config, usable, rng)
        if len(np.unique(chosen.wanted)) < 2:
            needs = "bona fide and spoofed utterances" if config.task == "cm" else "target and non-target trials"
            raise SasvkitError(f"{data.path} needs both {needs} to choose the best epoch; add them or give --dev.")
        return chosen

    @classmethod
    def _from_trials(
        cls,
        data: DataDir,
        trials: Trials,
        config: Config,
        usable: Callable[[np.ndarray], np.ndarray],
        rng: np.random.Generator,
    ) -> "DevSet":
        assert trials.labels is not None
        pairing, limit = Pairing.of(trials, data.enrolments), config.training.dev_limit
        if len(missing := np.flatnonzero(find(pairing.utterances, data.ids) < 0)):
            raise SasvkitError(
                f"{trials.path}: {len(missing)} ids have no audio or enrolment "
                f"({describe_rows([pairing.utterances], missing)}); add them to wav.scp or enroll."
            )
        if len(pairing.utterances) > limit:
            trials = trials.take(_limited(trials.labels, max(limit // 2, 3), rng))
            pairing = Pairing.of(trials, data.enrolments)
        good = usable(find(pairing.utterances, data.ids))
        if not good.all():
            whole_models = np.logical_and.reduceat(good[pairing.members], pairing.starts[:-1])
            trials = trials.take(np.flatnonzero(good[pairing.tests] & whole_models[pairing.models]))
            pairing = Pairing.of(trials, data.enrolments)
        wanted = np.asarray(trials.labels) == TARGET
        return cls(data, find(pairing.utterances, data.ids), wanted, pairing, config.training.scale)

    def measure(self, embeddings: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
        if self.pairing is not None:
            scores = self.pairing.cosines(embeddings)
        return eer_and_loss(scores[self.wanted], scores[~self.wanted], None if self.pairing is None else self.scale)
