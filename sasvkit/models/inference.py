"""Runs networks over whole recordings: an embedding and a score for each window."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sasvkit.audio.windows import Cuts, Windowing
from sasvkit.base.config import HEADS
from sasvkit.base.parallel import reading_threads
from sasvkit.models.backbone import Backbone, UnpromptedPass
from sasvkit.models.cuda_graphs import Replayer
from sasvkit.models.front_end import batch_windows
from sasvkit.models.network import BranchNetwork, logit_difference
from sasvkit.models.runtime import Runtime
from sasvkit.scoring.pooling import WindowOutputs

# Samples in a batch of windows. A CPU is fastest while a layer's activations fit its cache.
CPU_BATCH_SAMPLES = 260_000
GPU_BATCH_SAMPLES = 4_200_000
MOST_REPLAYED_WINDOWS = 16  # more keep a GPU busy without a CUDA graph


def inference_batch_size(windowing: Windowing, runtime: Runtime) -> int:
    samples = GPU_BATCH_SAMPLES if runtime.on_gpu else CPU_BATCH_SAMPLES
    return max(samples // windowing.samples, 1)


def unit_embeddings_and_scores(embeddings: Tensor, logits: Tensor | None) -> tuple[Tensor, Tensor]:
    """A network's outputs as they are stored. An ASV network's scores are zero."""
    return F.normalize(embeddings), torch.zeros_like(embeddings[:, 0]) if logits is None else logit_difference(logits)


@torch.no_grad()
def score_vectors(network: BranchNetwork, vectors: np.ndarray) -> np.ndarray:
    """The scores (B,) of a network that reads vectors (B, D) in place of audio."""
    device = next(network.parameters()).device
    _, logits = network([torch.from_numpy(vectors).to(device)])
    return logit_difference(logits).cpu().numpy()


class OutputCollector:
    """Gathers a network's outputs batch by batch. They stay on the device, so that a GPU never waits for a copy."""

    def __init__(self) -> None:
        self._embeddings: list[Tensor] = []
        self._scores: list[Tensor] = []

    def add(self, embeddings: Tensor, logits: Tensor | None) -> None:
        unit_embeddings, scores = unit_embeddings_and_scores(embeddings, logits)
        self._embeddings.append(unit_embeddings)
        self._scores.append(scores)

    def arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """The unit embeddings (W, E) and the scores (W,) of all W windows."""
        return torch.cat(self._embeddings).cpu().numpy(), torch.cat(self._scores).cpu().numpy()


class NetworkRunner:
    """Named networks that read the same windows through the same backbone, and share what they can of that work."""

    def __init__(self, networks: Mapping[str, BranchNetwork], backbone: Backbone | None, runtime: Runtime) -> None:
        self.networks = {name: network.place(runtime).eval() for name, network in networks.items()}
        self.backbone = backbone
        self.runtime = runtime
        self.windowing = next(iter(networks.values())).windowing
        with torch.no_grad(), runtime.autocast():
            self.prompts = {name: network.prepare_prompts(backbone) for name, network in networks.items()}
        has_own_head = any(network.config.model.head not in HEADS for network in networks.values())
        can_be_recorded = backbone is not None and backbone.can_be_recorded and not has_own_head
        self._replayer = Replayer(self.forward) if runtime.cuda_graphs and can_be_recorded else None

    def forward(self, features: Tensor, names: Sequence[str]) -> list[tuple[Tensor, Tensor | None]]:
        """Each named network's embeddings and logits."""
        outputs = []
        with self.runtime.autocast():
            unprompted = UnpromptedPass(self.backbone, features) if self.backbone else None
            for name in names:
                network = self.networks[name]
                layers = network.layer_outputs(unprompted, self.prompts[name]) if unprompted else [features]
                outputs.append(network(layers))
        return outputs

    def _run_batch(self, windows: list[np.ndarray], collectors: Mapping[str, OutputCollector]) -> None:
        batch = batch_windows(self.windowing, windows)
        if self.runtime.on_gpu:
            batch = batch.pin_memory()
        features = batch.features(self.runtime.device)
        forward = self._replayer if self._replayer and len(windows) <= MOST_REPLAYED_WINDOWS else self.forward
        for collector, outputs in zip(collectors.values(), forward(features, tuple(collectors))):
            collector.add(*outputs)

    @torch.no_grad()
    def __call__(self, signals: Iterable[np.ndarray], names: Iterable[str] | None = None) -> dict[str, WindowOutputs]:
        """The outputs of the named networks, or of all. `signals` has one or more recordings, read as needed."""
        collectors = {name: OutputCollector() for name in names or self.networks}
        cuts = Cuts(self.windowing)
        windows = cuts.windows(signals, threads=reading_threads() if self.runtime.on_gpu else 0)
        batch_size = inference_batch_size(self.windowing, self.runtime)
        while batch := list(islice(windows, batch_size)):
            self._run_batch(batch, collectors)
        return {name: WindowOutputs(*cuts.arrays(), *collector.arrays()) for name, collector in collectors.items()}
