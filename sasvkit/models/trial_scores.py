"""Scores trials with an embedding-fusion network."""

import numpy as np
import torch

from sasvkit.models.network import BranchNetwork, logit_difference
from sasvkit.scoring.pairing import Pairing, blocks


def trial_input(enrolment_asv: np.ndarray, test_asv: np.ndarray, test_cm: np.ndarray) -> np.ndarray:
    """What the network reads, in training and in scoring: a trial's three embeddings (..., E) side by side."""
    return np.concatenate([enrolment_asv, test_asv, test_cm], axis=-1)


@torch.no_grad()
def trial_scores(network: BranchNetwork, pairing: Pairing, asv: np.ndarray, cm: np.ndarray) -> np.ndarray:
    """One score for each trial. The embeddings `asv` and `cm` have one row for each of the pairing's utterances."""
    device = next(network.parameters()).device
    enrolments = pairing.model_embeddings(asv)
    scores = np.empty(len(pairing.tests), np.float32)
    for block in blocks(len(scores)):
        tests = pairing.tests[block]
        inputs = trial_input(enrolments[pairing.models[block]], asv[tests], cm[tests])
        _, logits = network([torch.from_numpy(inputs).to(device)])
        scores[block] = logit_difference(logits).cpu().numpy()
    return scores
