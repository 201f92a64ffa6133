"""Recordings → one embedding and one score each, for all branches that read the same windows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sasvkit.models.backbone import Backbone, Prepared, Trunk
from sasvkit.models.branch import Branch
from sasvkit.models.runtime import Runtime

# Samples in a batch of windows. A CPU is fastest while a layer's activations fit its cache.
CPU_BATCH_SAMPLES = 260_000
GPU_BATCH_SAMPLES = 4_200_000


@dataclass
class Outputs:
    """Unit-length embeddings (N, E), and logit differences (N,), which are zero for an ASV branch."""

    embeddings: np.ndarray
    scores: np.ndarray


def window_outputs(embeddings: Tensor, logits: Tensor | None) -> Tensor:
    """(B, E + 1): the unit embedding, then the score."""
    scores = torch.zeros_like(embeddings[:, :1]) if logits is None else logits[:, :1] - logits[:, 1:]
    return torch.cat([F.normalize(embeddings), scores], dim=1)


def join_windows(batches: list[Tensor], starts: np.ndarray) -> Outputs:
    """The mean embedding and the lowest score of each recording, so that no genuine part hides a spoofed one."""
    windows = torch.cat(batches).cpu().numpy()
    sums = np.add.reduceat(windows[:, :-1], starts)
    lengths = np.linalg.norm(sums, axis=1, keepdims=True).clip(min=1e-12)
    return Outputs(sums / lengths, np.minimum.reduceat(windows[:, -1], starts))


class Embedder:
    def __init__(
        self,
        branches: Mapping[str, Branch],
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
        batch = self.windowing.batch(windows)
        features = (batch.pin_memory() if self.runtime.on_gpu else batch).features(self.runtime.device)
        with self.runtime.autocast():
            trunk = Trunk(self.backbone, features) if self.backbone else None
            branches = [(self.branches[name], self.prompts[name]) for name in names]
            outputs = [branch(branch.layers(trunk, prompts) if trunk else [features]) for branch, prompts in branches]
        return (window_outputs(*output) for output in outputs)

    @torch.no_grad()
    def __call__(self, signals: Iterable[np.ndarray], names: Iterable[str] | None = None) -> dict[str, Outputs]:
        """`signals` holds at least one recording and is read as it is needed."""
        counts: list[int] = []

        def all_windows() -> Iterator[np.ndarray]:
            for signal in signals:
                counts.append(len(cuts := list(self.windowing.cover(signal))))
                yield from cuts

        # Results stay on the device until the end, so that a GPU never waits for the next batch.
        results: dict[str, list[Tensor]] = {name: [] for name in names or self.branches}
        windows = all_windows()
        while batch := list(islice(windows, self.batch_size)):
            for name, output in zip(results, self._forward(batch, list(results))):
                results[name].append(output)
        starts = np.cumsum([0, *counts[:-1]])
        return {name: join_windows(batches, starts) for name, batches in results.items()}
