"""Recordings → one embedding and one score each, for all branches that read the same windows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sasvkit.models.backbone import Backbone, Prepared, Trunk
from sasvkit.models.front_end import batch_windows
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.pooling import WindowOutputs

# Samples in a batch of windows. A CPU is fastest while a layer's activations fit its cache.
CPU_BATCH_SAMPLES = 260_000
GPU_BATCH_SAMPLES = 4_200_000


def window_outputs(embeddings: Tensor, logits: Tensor | None) -> Tensor:
    """(B, E + 1): the unit embedding, then the score."""
    scores = torch.zeros_like(embeddings[:, :1]) if logits is None else logits[:, :1] - logits[:, 1:]
    return torch.cat([F.normalize(embeddings), scores], dim=1)


class NetworkRunner:
    def __init__(
        self,
        branches: Mapping[str, BranchNetwork],
        backbone: Backbone | None,
        runtime: Runtime,
        prompts: Mapping[str, list[Prepared]] | None = None,
    ) -> None:
        self.branches = {name: branch.to(runtime.device).eval() for name, branch in branches.items()}
        self.backbone, self.runtime = backbone, runtime
        self.windowing = next(iter(branches.values())).windowing
        self.batch_size = max((GPU_BATCH_SAMPLES if runtime.on_gpu else CPU_BATCH_SAMPLES) // self.windowing.samples, 1)
        with torch.no_grad(), runtime.autocast():
            self.prompts = prompts or {name: branch.prepare_prompts(backbone) for name, branch in branches.items()}

    def _forward(self, windows: list[np.ndarray], names: list[str]) -> Iterator[Tensor]:
        batch = batch_windows(self.windowing, windows)
        features = (batch.pin_memory() if self.runtime.on_gpu else batch).features(self.runtime.device)
        with self.runtime.autocast():
            trunk = Trunk(self.backbone, features) if self.backbone else None
            branches = [(self.branches[name], self.prompts[name]) for name in names]
            outputs = [branch(branch.layers(trunk, prompts) if trunk else [features]) for branch, prompts in branches]
        return (window_outputs(*output) for output in outputs)

    @torch.no_grad()
    def __call__(self, signals: Iterable[np.ndarray], names: Iterable[str] | None = None) -> dict[str, WindowOutputs]:
        """`signals` holds at least one recording and is read as it is needed."""
        counts: list[int] = []
        bounds: list[tuple[int, int]] = []

        def all_windows() -> Iterator[np.ndarray]:
            for signal in signals:
                cover = self.windowing.cover(signal)
                counts.append(len(cover))
                for window in cover:
                    bounds.append((window.start, window.end))
                    yield window.values

        # Results stay on the device until the end, so that a GPU never waits for the next batch.
        results: dict[str, list[Tensor]] = {name: [] for name in names or self.branches}
        windows = all_windows()
        while batch := list(islice(windows, self.batch_size)):
            for name, output in zip(results, self._forward(batch, list(results))):
                results[name].append(output)
        tables = {name: torch.cat(batches).cpu().numpy() for name, batches in results.items()}
        return {
            name: WindowOutputs(np.array(counts), np.array(bounds), table[:, :-1], table[:, -1])
            for name, table in tables.items()
        }
