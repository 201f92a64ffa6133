"""ReDimNet-B2, pretrained on VoxCeleb2. The first call downloads its authors' code and weights from GitHub."""

from functools import cache

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@cache
def model():
    loaded = torch.hub.load(
        "IDRnD/ReDimNet", "ReDimNet", model_name="b2", train_type="ft_lm", dataset="vox2", trust_repo=True
    )
    return loaded.to(DEVICE).eval()


@torch.no_grad()
def embed(samples):
    return model()(torch.from_numpy(samples)[None].to(DEVICE))[0]
