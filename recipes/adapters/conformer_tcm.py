"""Conformer-TCM through its authors' code, github.com/ductuantruong/tcm_add.

Set it up as its README says, with fairseq and xlsr2_300m.pt. Then set TCM_REPOSITORY to that folder, and TCM_WEIGHTS to
the checkpoint that the README links to.
"""

import contextlib
import os
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TRAINING_SAMPLES = 66_800
SPOOF, BONAFIDE = 0, 1


@cache
def model():
    repository = os.path.abspath(os.environ["TCM_REPOSITORY"])
    weights = torch.load(os.environ["TCM_WEIGHTS"], map_location="cpu", weights_only=True)
    sys.path.insert(0, repository)
    from model import Model

    sizes = SimpleNamespace(emb_size=144, heads=4, kernel_size=31, num_encoders=4)
    with contextlib.chdir(repository):  # the authors' code looks for xlsr2_300m.pt in the current folder
        loaded = Model(sizes, DEVICE)
    loaded.load_state_dict(weights)
    return loaded.to(DEVICE).eval()


@torch.no_grad()
def score(samples):
    repeated = np.resize(samples, max(len(samples), TRAINING_SAMPLES))
    logits, _ = model()(torch.from_numpy(repeated)[None].to(DEVICE))
    return logits[0, BONAFIDE] - logits[0, SPOOF]
