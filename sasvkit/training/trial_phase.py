"""Embedding fusion trains on trials drawn from the training set, over other branches' stored embeddings."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sasvkit.base.labels import NO_SPEAKER
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.models.trial_scores import trial_input, trial_scores
from sasvkit.training.dev_set import DevResult, DevSet, eer_and_loss
from sasvkit.training.examples import Example
from sasvkit.training.phase import Phase
from sasvkit.training.training_set import TrainingSet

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
        # Speaker s has the rows `bona_fide[starts[s] : starts[s + 1]]`.
        bona_fide = np.flatnonzero(~train.spoofed)
        self.bona_fide = bona_fide[np.argsort(train.speakers[bona_fide], kind="stable")]
        self.starts = train.speakers[self.bona_fide].searchsorted(np.arange(train.speaker_count + 1))

    def __len__(self) -> int:
        return len(self.train.rows)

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
        return Example(self.train.data.ids[index].as_py(), values, NO_SPEAKER, rejected=not is_target)

    def collate(self, values: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(values))


def trial_phase(
    network: BranchNetwork,
    runtime: Runtime,
    examples: TrialExamples,
    dev: DevSet,
    dev_asv: np.ndarray,
    dev_cm: np.ndarray,
) -> Phase:
    """`dev_asv` and `dev_cm` are the embeddings of `dev.rows`."""

    def validate() -> DevResult:
        assert dev.pairing is not None
        scores = trial_scores(network, dev.pairing, dev_asv, dev_cm)
        return eer_and_loss(scores[dev.positive], scores[~dev.positive])

    training = network.config.training
    return Phase(
        name="training",
        examples=examples,
        layers=lambda trials: [trials.to(runtime.device)],
        validate=validate,
        epochs=training.epochs,
        batch_size=training.batch_size,
        ramp=training.ramp,
        lr=training.lr,
        epoch_size=training.epoch_size,
    )
