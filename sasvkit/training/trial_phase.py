"""Embedding fusion trains on trials drawn from the training set, over other branches' stored embeddings."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.models.trial_scores import trial_scores
from sasvkit.training.batches import Example
from sasvkit.training.dev_set import DevSet, eer_and_loss
from sasvkit.training.loop import Phase
from sasvkit.training.training_set import TrainingSet


class TrialExamples:
    """Each utterance in turn is the test. Half of the bona fide ones meet their own speaker, as all spoofs do."""

    def __init__(self, train: TrainingSet, asv: np.ndarray, cm: np.ndarray) -> None:
        self.train, self.asv, self.cm = train, asv, cm
        genuine = np.flatnonzero(~train.spoofed)
        self.genuine = genuine[np.argsort(train.speakers[genuine], kind="stable")]
        self.starts = train.speakers[self.genuine].searchsorted(np.arange(train.speaker_count + 1))

    def __len__(self) -> int:
        return len(self.train.rows)

    def draw(self, index: int, rng: np.random.Generator) -> Example:
        speaker, spoofed = self.train.speaker_of[index], self.train.spoofed[index]
        own = self.genuine[self.starts[speaker] : self.starts[speaker + 1]] if speaker >= 0 else self.genuine[:0]
        own = own[own != index]
        enrol = rng.choice(own if len(own) and (spoofed or rng.random() < 0.5) else self.genuine)
        values = np.concatenate([self.asv[enrol], self.asv[index], self.cm[index]])
        return Example(self.train.data.ids[index].as_py(), values, -1, spoofed or self.train.speakers[enrol] != speaker)

    def collate(self, values: Sequence[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.stack(values))


def trial_phase(
    branch: BranchNetwork,
    runtime: Runtime,
    examples: TrialExamples,
    dev: DevSet,
    dev_asv: np.ndarray,
    dev_cm: np.ndarray,
) -> Phase:
    def validate() -> tuple[float, float]:
        assert dev.pairing is not None
        scores = trial_scores(branch, dev.pairing, dev_asv, dev_cm)
        return eer_and_loss(scores[dev.wanted], scores[~dev.wanted])

    training = branch.config.training
    return Phase(
        "training",
        examples,
        lambda batch: [batch.to(runtime.device)],
        validate,
        training.epochs,
        training.batch_size,
        training.ramp,
        training.lr,
        epoch_size=training.epoch_size,
    )
