from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from sasvkit.base.config_file import load_config
from sasvkit.kaldi.columns import strings
from sasvkit.models.inference import score_vectors
from sasvkit.models.network import BranchNetwork
from sasvkit.scoring.pairing import Pairing
from sasvkit.scoring.trial_inputs import trial_scores


@torch.no_grad()
def test_the_network_reads_the_enrolment_then_the_tests_two_embeddings():
    torch.manual_seed(0)
    network = BranchNetwork(load_config("sasv", Path("embedding-fusion.yaml")), None, input_width=12).eval()
    asv, cm = torch.nn.functional.normalize(torch.randn(2, 3, 4), dim=-1)
    # One trial, which tests utterance c against a speaker who is enrolled with a and b.
    pairing = Pairing(
        utterances=strings(["a", "b", "c"]),
        tests=np.array([2]),
        models=np.array([0]),
        members=np.array([0, 1]),
        starts=np.array([0, 2]),
    )
    enrolment = (asv[0] + asv[1]) / (asv[0] + asv[1]).norm()
    _, [[accept, reject]] = network([torch.cat([enrolment, asv[2], cm[2]])[None]])
    found = trial_scores(partial(score_vectors, network), pairing, asv.numpy(), cm.numpy())
    assert found == pytest.approx([float(accept - reject)], abs=1e-6)
