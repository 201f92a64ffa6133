"""SpeechBrain's ECAPA-TDNN, pretrained on VoxCeleb. It needs `pip install speechbrain`."""

from functools import cache

import torch
from speechbrain.inference.speaker import EncoderClassifier

DEVICE = "cuda:0" if torch.cuda.is_available() else "cpu"


@cache
def model():
    return EncoderClassifier.from_hparams("speechbrain/spkrec-ecapa-voxceleb", run_opts={"device": DEVICE})


@torch.no_grad()
def embed(samples):
    return model().encode_batch(torch.from_numpy(samples)[None])[0, 0]
