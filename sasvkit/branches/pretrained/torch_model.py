"""Runs a pretrained torch module in fp32."""

import numpy as np
import torch
from torch import nn

from sasvkit.branches.pretrained.windowed import GPU_BATCH, Outputs, WindowModel
from sasvkit.models.runtime import Runtime


class TorchModel(WindowModel):
    """`module` takes samples (B, S), and gives embeddings (B, E) and scores (B,)."""

    def __init__(self, module: nn.Module, device: str, shortest: int) -> None:
        runtime = Runtime.choose(device, "fp32")
        self.device = runtime.device
        self.module = module.to(self.device).eval()
        self.shortest = shortest
        self.batch_size = GPU_BATCH if runtime.on_gpu else 1

    @torch.inference_mode()
    def __call__(self, windows: np.ndarray) -> Outputs:
        embeddings, scores = self.module(torch.from_numpy(windows).to(self.device))
        return embeddings.cpu().numpy(), scores.cpu().numpy()
