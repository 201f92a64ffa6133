"""Trial scores of an embedding-fusion branch."""

import numpy as np
import torch

from sasvkit.models.network import BranchNetwork
from sasvkit.scoring.pairing import Pairing, blocks


@torch.no_grad()
def trial_scores(branch: BranchNetwork, pairing: Pairing, asv: np.ndarray, cm: np.ndarray) -> np.ndarray:
    """`asv` and `cm` have one row for each of the pairing's utterances."""
    models, device = pairing.model_embeddings(asv), next(branch.parameters()).device
    scores = np.empty(len(pairing.tests), np.float32)
    for block in blocks(len(scores)):
        tests = pairing.tests[block]
        inputs = np.concatenate([models[pairing.models[block]], asv[tests], cm[tests]], axis=1)
        logits = branch([torch.from_numpy(inputs).to(device)])[1]
        scores[block] = (logits[:, 0] - logits[:, 1]).cpu().numpy()
    return scores
