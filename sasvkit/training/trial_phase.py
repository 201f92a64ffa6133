"""Embedding fusion trains on trials drawn from the training set, over other branches' stored embeddings."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from sasvkit.base.labels import NO_SPEAKER
from sasvkit.models.inference import score_vectors
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.trial_inputs import trial_input, trial_scores
from sasvkit.training.dev_set import DevResult, DevSet, Validation, eer_and_loss
from sasvkit.training.examples import Example
from sasvkit.training.phase import Phase
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.weighted_sets import WeightedSet

OWN_SPEAKER_SHARE = 0.5


class TrialExamples:
    """Each utterance in turn is the test, against a bona fide enrolment.

    A spoof meets the speaker whom it claims to be. Bona fide speech meets its own speaker half of the time, and a
    random utterance otherwise.
    """

    def __init__(self, train: TrainingSet, asv: np.ndarray, cm: np.ndarray) -> None:
        """The embeddings `asv` and `cm` have one row for each utterance."""
        self.train = train
        self.asv = asv
        self.cm = cm
        self.weights = train.weights
        # Speaker s has the rows `bona_fide[starts[s] : starts[s + 1]]`.
        bona_fide = np.flatnonzero(~train.spoofed)
        self.bona_fide = bona_fide[np.argsort(train.speakers[bona_fide], kind="stable")]
        self.starts = train.speakers[self.bona_fide].searchsorted(np.arange(train.speaker_count + 1))

    def _draw_enrolment(self, test: int, rng: np.random.Generator) -> int:
        speaker = self.train.claimed_speakers[test]
        if speaker != NO_SPEAKER:
            own = self.bona_fide[self.starts[speaker] : self.starts[speaker + 1]]
            own = own[own != test]
            if len(own) and (self.train.spoofed[test] or rng.random() < OWN_SPEAKER_SHARE):
                return rng.choice(own)
        return rng.choice(self.bona_fide)

    def draw(self, index: int, rng: np.random.Generator) -> Example:
        enrolment = self._draw_enrolment(index, rng)
        values = trial_input(self.asv[enrolment], self.asv[index], self.cm[index])
        is_target = self.train.speakers[index] == self.train.speakers[enrolment]  # a spoof has no speaker
        name = self.train.name_of(self.train.original(index))
        return Example(name, values, NO_SPEAKER, rejected=not is_target)

    def collate(self, values: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(values))


def trial_phase(
    network: BranchNetwork,
    runtime: Runtime,
    examples: TrialExamples,
    dev_sets: dict[WeightedSet, DevSet],
    dev_embeddings: dict[WeightedSet, list[np.ndarray]],
) -> Phase:
    """`dev_embeddings` has the ASV and the CM embeddings of each dev set's `rows`."""

    def measure(source: WeightedSet) -> DevResult:
        dev = dev_sets[source]
        assert dev.pairing is not None
        asv, cm = dev_embeddings[source]
        scores = trial_scores(partial(score_vectors, network), dev.pairing, asv, cm)
        return eer_and_loss(scores[dev.positive], scores[~dev.positive])

    training = network.config.training
    return Phase(
        name="training",
        examples=examples,
        layers=lambda trials: [trials.to(runtime.device)],
        validate=lambda: Validation.of({source: measure(source) for source in dev_sets}),
        epochs=training.epochs,
        batch_size=training.batch_size,
        accumulation=training.accumulation,
        ramp=training.ramp,
        lr=training.lr,
        weight_decay=training.weight_decay,
        epoch_size=training.epoch_size,
    )
