"""Runs trained branches from their export, without torch. They share the graphs of the stages that they have alike."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sasvkit.audio.windows import Cuts, Windowing
from sasvkit.base.errors import SasvkitError
from sasvkit.base.parallel import compute_threads, prefetch
from sasvkit.branches.export_folder import ExportFolder
from sasvkit.branches.graphs import Graph
from sasvkit.branches.interface import Embedder
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.trained import TrainedBranch
from sasvkit.scoring.pooling import WindowOutputs


@dataclass
class ExportedNetwork:
    """The input stage, the backbone's layers and the head. `prompts` has a stage's further inputs, by its number."""

    graphs: list[Graph]
    prompts: Mapping[int, list[np.ndarray]]

    def __call__(self, window: Sequence[np.ndarray], unprompted: dict[Graph, np.ndarray]) -> list[np.ndarray]:
        """The window's embedding (1, E) and score (1,). `unprompted` keeps what the next branch may use too."""
        *stages, head = self.graphs
        outputs: list[np.ndarray] = []
        for number, stage in enumerate(stages):
            inputs = outputs[-1:] or window
            if number in self.prompts:
                outputs += stage(*inputs, *self.prompts[number])
                continue
            if stage not in unprompted:
                [unprompted[stage]] = stage(*inputs)
            outputs.append(unprompted[stage])
        return head(*(outputs[1:] or outputs))  # without a backbone, the input takes the place of its layers


class ExportedEmbedder(Embedder):
    precision = "int8"

    def __init__(self, networks: Mapping[str, ExportedNetwork], windowing: Windowing) -> None:
        self.networks = networks
        self.names = list(networks)
        self.windowing = windowing
        self.max_pause = windowing.max_pause

    def _run_window(self, names: Sequence[str], samples: np.ndarray) -> list[list[np.ndarray]]:
        """Each window runs alone: the range for int8 is found over all input, and must not depend on neighbours."""
        filled, frame_counts = self.windowing.filled([samples])
        window = [filled] if frame_counts is None else [filled, frame_counts]
        unprompted: dict[Graph, np.ndarray] = {}
        return [self.networks[name](window, unprompted) for name in names]

    def __call__(self, signals: Iterable[np.ndarray], names: Sequence[str]) -> dict[str, WindowOutputs]:
        cuts = Cuts(self.windowing)
        by_window = [self._run_window(names, samples) for samples in cuts.windows(signals)]
        outputs = {}
        for name, own in zip(names, zip(*by_window)):
            embeddings, scores = map(np.concatenate, zip(*own))
            outputs[name] = WindowOutputs(*cuts.arrays(), embeddings, scores)
        return outputs


def load_exported(
    wanted: Sequence[TrainedBranch], others: Sequence[TrainedBranch], options: ModelOptions
) -> list[Embedder]:
    """One embedder for each way of cutting windows. It also serves those of `others` that share a graph with it."""
    folder = ExportFolder.of(wanted[0])
    records = {branch: record for branch in [*wanted, *others] if (record := folder.manifest(branch))}
    for branch in wanted:
        if branch not in records:
            raise SasvkitError(f"{branch.folder} has no current int8 export; run `sasvkit export` first.")
    needed = {name for branch in wanted for name in records[branch].graphs}
    records = {branch: record for branch, record in records.items() if needed.intersection(record.graphs)}
    names = sorted({name for record in records.values() for name in record.graphs})
    graphs = dict(zip(names, prefetch(Graph, [folder.path / name for name in names], compute_threads(), len(names))))

    by_windowing: dict[Windowing, dict[str, ExportedNetwork]] = defaultdict(dict)
    for branch, record in records.items():
        windowing = Windowing.of(branch.config.audio, record.waveform)
        if options.keep_pauses:
            windowing = replace(windowing, max_pause=None)
        own_graphs = [graphs[name] for name in record.graphs]
        by_windowing[windowing][branch.name] = ExportedNetwork(own_graphs, folder.prompts(branch))
    return [ExportedEmbedder(networks, windowing) for windowing, networks in by_windowing.items()]
