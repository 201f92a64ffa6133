"""Scores trials with a model that reads their embeddings, as embedding fusion does."""

from collections.abc import Callable

import numpy as np

from sasvkit.scoring.pairing import Pairing, blocks


def trial_input(enrolment_asv: np.ndarray, test_asv: np.ndarray, test_cm: np.ndarray) -> np.ndarray:
    """What the model reads, in training and in scoring: a trial's three embeddings (..., E) side by side."""
    return np.concatenate([enrolment_asv, test_asv, test_cm], axis=-1)


def trial_scores(
    model: Callable[[np.ndarray], np.ndarray], pairing: Pairing, asv: np.ndarray, cm: np.ndarray
) -> np.ndarray:
    """One score for each trial. The embeddings `asv` and `cm` have one row for each of the pairing's utterances."""
    enrolments = pairing.model_embeddings(asv)
    scores = np.empty(len(pairing.tests), np.float32)
    for block in blocks(len(scores)):
        tests = pairing.tests[block]
        scores[block] = model(trial_input(enrolments[pairing.models[block]], asv[tests], cm[tests]))
    return scores
