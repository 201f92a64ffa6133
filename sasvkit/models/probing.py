"""Runs a network without its backbone on a fixed input, to check a user's own head."""

import numpy as np
import torch
from torch import Tensor

from sasvkit.base.errors import SasvkitError
from sasvkit.base.user_code import users_code
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import CPU

PROBE_WINDOWS = 2


def _layers(network: BranchNetwork) -> list[Tensor]:
    """Noise in the shape of the layers' outputs, or of the features if there is no backbone."""
    windowing = network.windowing
    if network.config.model.backbone:
        shape: tuple[int, ...] = (windowing.frames // 2, network.width)
    else:
        shape = (windowing.samples,) if windowing.waveform else (windowing.frames, network.width)
    noise = np.random.default_rng(0).standard_normal((network.depth, PROBE_WINDOWS, *shape), np.float32)
    return list(torch.from_numpy(noise))


@torch.no_grad()
def probe_embeddings(network: BranchNetwork) -> np.ndarray:
    """(2, E). The network is left on the CPU, in eval mode."""
    head, size = network.config.model.head, network.head.size
    pooled = network.place(CPU).eval().pool(_layers(network))
    with users_code(head):
        embeddings = network.head.embed(pooled)
    if not isinstance(embeddings, Tensor) or embeddings.shape != (PROBE_WINDOWS, size):
        found = tuple(embeddings.shape) if isinstance(embeddings, Tensor) else type(embeddings).__name__
        raise SasvkitError(f"{head} gives {found} for {PROBE_WINDOWS} windows; `embed` must give (windows, {size}).")
    return embeddings.numpy()
