"""AASIST (Jung et al., 2022), on samples or behind a self-supervised encoder.

A residual encoder turns the input into a map over bands and time. Its maxima over time are the nodes of a spectral
graph, and its maxima over bands those of a temporal graph. Two stacks of heterogeneous attention join the graphs.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sasvkit.audio.read import SAMPLE_RATE
from sasvkit.base.config import ModelConfig
from sasvkit.models.baselines.graph_attention import GraphAttention, GraphPool, HeterogeneousAttention
from sasvkit.models.heads import Head

SINC_FILTERS = 70
SINC_TAPS = 129
ENCODER_BANDS = 128  # behind a self-supervised encoder, a linear map to this width replaces the sinc filters
CHANNELS = (1, 32, 32, 64, 64, 64, 64)
GRAPH_WIDTH = 64
GRAPH_TEMPERATURE = 2.0
STACK_WIDTH = 32
STACK_TEMPERATURE = 100.0


class SincFilters(nn.Module):
    """Fixed band-pass filters whose edges are evenly spaced on the mel scale."""

    taps: Tensor

    def __init__(self) -> None:
        super().__init__()
        nyquist = SAMPLE_RATE / 2
        mel_shares = torch.linspace(0, 1, SINC_FILTERS + 1)[:, None]
        edges = 700 * ((1 + nyquist / 700) ** mel_shares - 1) / nyquist  # as shares of the Nyquist frequency
        offsets = torch.arange(SINC_TAPS) - SINC_TAPS // 2
        low_passes = edges * torch.sinc(edges * offsets)
        band_passes = low_passes.diff(dim=0) * torch.hamming_window(SINC_TAPS, periodic=False)
        self.register_buffer("taps", band_passes[:, None], persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        """(B, S) → magnitudes (B, S - 128, 70)."""
        return F.conv1d(samples[:, None], self.taps).abs().mT


class ResidualBlock(nn.Module):
    """(B, inputs, bands, T) → (B, outputs, bands, T / time_pool)."""

    def __init__(self, inputs: int, outputs: int, time_pool: int) -> None:
        super().__init__()
        is_first = inputs == 1  # the encoder has just normalised that block's input
        self.body = nn.Sequential(
            nn.Identity() if is_first else nn.Sequential(nn.BatchNorm2d(inputs), nn.SELU()),
            nn.Conv2d(inputs, outputs, (2, 3), padding=(1, 1)),
            nn.BatchNorm2d(outputs),
            nn.SELU(),
            nn.Conv2d(outputs, outputs, (2, 3), padding=(0, 1)),
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, (1, 3), padding=(0, 1))
        self.pool = nn.MaxPool2d((1, time_pool))

    def forward(self, maps: Tensor) -> Tensor:
        maps = self.body(maps) + self.shortcut(maps)
        return self.pool(maps.contiguous(memory_format=torch.channels_last))  # the faster layout on a CPU


class Graph(nn.Module):
    """Attention within the spectral or the temporal graph, after which `kept_share` of its nodes remain."""

    def __init__(self, kept_share: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.2)
        self.attend = GraphAttention(CHANNELS[-1], GRAPH_WIDTH, GRAPH_TEMPERATURE)
        self.pool = GraphPool(GRAPH_WIDTH, kept_share)

    def forward(self, nodes: Tensor) -> Tensor:
        nodes = self.dropout(nodes)
        return self.pool(self.attend(nodes, nodes))


class Stack(nn.Module):
    """Two heterogeneous attention layers with pooling between them, and a learnt stack node that gathers from both."""

    def __init__(self) -> None:
        super().__init__()
        self.node = nn.Parameter(torch.randn(1, 1, GRAPH_WIDTH))
        self.first = HeterogeneousAttention(GRAPH_WIDTH, STACK_WIDTH, STACK_TEMPERATURE)
        self.pool_temporal = GraphPool(STACK_WIDTH, 0.5)
        self.pool_spectral = GraphPool(STACK_WIDTH, 0.5)
        self.second = HeterogeneousAttention(STACK_WIDTH, STACK_WIDTH, STACK_TEMPERATURE)
        self.dropout = nn.Dropout(0.2)

    def forward(self, temporal: Tensor, spectral: Tensor) -> list[Tensor]:
        """Two graphs (B, nodes, 64) → the temporal graph, the spectral graph and the stack node (B, nodes, 32)."""
        temporal, spectral, node = self.first(temporal, spectral, self.node)
        graphs = [self.pool_temporal(temporal), self.pool_spectral(spectral), node]
        updates = self.second(*graphs)
        return [self.dropout(graph + update) for graph, update in zip(graphs, updates)]


def _readout(temporal: Tensor, spectral: Tensor, stack_node: Tensor) -> Tensor:
    """(B, 160): each graph's largest magnitudes and its means over the nodes, then the stack node."""
    parts = [temporal.abs().amax(1), temporal.mean(1), spectral.abs().amax(1), spectral.mean(1), stack_node[:, 0]]
    return torch.cat(parts, dim=1)


class Aasist(Head):
    reads_samples = True
    size = 5 * STACK_WIDTH

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.bands: nn.Module
        if config.backbone is None:
            self.bands = SincFilters()
            band_count, time_pool = SINC_FILTERS, 3
        else:
            self.bands = nn.Linear(width, ENCODER_BANDS)
            band_count, time_pool = ENCODER_BANDS, 1  # an encoder's frames are few already
        blocks = [ResidualBlock(inputs, outputs, time_pool) for inputs, outputs in pairwise(CHANNELS)]
        self.encoder = nn.Sequential(nn.MaxPool2d(3), nn.BatchNorm2d(1), nn.SELU(), *blocks)
        self.band_positions = nn.Parameter(torch.randn(band_count // 3, CHANNELS[-1]))
        self.spectral = Graph(kept_share=0.5)
        self.temporal = Graph(kept_share=0.7)
        self.stacks = nn.ModuleList([Stack(), Stack()])
        self.embed = nn.Dropout(0.5)

    def pool(self, streams: list[Tensor]) -> Tensor:
        image = self.bands(streams[0]).mT[:, None]  # (B, 1, bands, T)
        maps = self.encoder(image).abs().float()  # (B, channels, bands, T)
        with torch.autocast(maps.device.type, enabled=False):  # rounding would change which nodes are kept
            temporal = self.temporal(maps.amax(dim=2).mT)
            spectral = self.spectral(maps.amax(dim=3).mT + self.band_positions)
            first, second = (stack(temporal, spectral) for stack in self.stacks)
        strongest = map(torch.maximum, first, second)  # the paper's max graph operation
        return _readout(*strongest)
