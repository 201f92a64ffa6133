"""AASIST (Jung et al., 2022), on samples or behind a self-supervised encoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sasvkit.audio.read import SAMPLE_RATE
from sasvkit.base.config import ModelConfig
from sasvkit.models.baselines.graph_attention import GraphAttention, GraphPool, HeterogeneousAttention
from sasvkit.models.heads import Head

SINC_FILTERS, SINC_TAPS = 70, 129
ENCODER_BANDS = 128
CHANNELS = (1, 32, 32, 64, 64, 64, 64)
GRAPH_WIDTH, STACK_WIDTH = 64, 32


class SincFilters(nn.Module):
    """Fixed band-pass filters, evenly spaced in mel: (B, S) → magnitudes (B, S', 70)."""

    taps: Tensor

    def __init__(self) -> None:
        super().__init__()
        nyquist = SAMPLE_RATE / 2
        edges = 700 * ((1 + nyquist / 700) ** torch.linspace(0, 1, SINC_FILTERS + 1)[:, None] - 1) / nyquist
        low_pass = edges * torch.sinc(edges * (torch.arange(SINC_TAPS) - SINC_TAPS // 2))
        taps = low_pass.diff(dim=0) * torch.hamming_window(SINC_TAPS, periodic=False)
        self.register_buffer("taps", taps[:, None], persistent=False)

    def forward(self, samples: Tensor) -> Tensor:
        return F.conv1d(samples[:, None], self.taps).abs().mT


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_pool: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Identity() if inputs == 1 else nn.Sequential(nn.BatchNorm2d(inputs), nn.SELU()),
            nn.Conv2d(inputs, outputs, (2, 3), padding=(1, 1)),
            nn.BatchNorm2d(outputs),
            nn.SELU(),
            nn.Conv2d(outputs, outputs, (2, 3), padding=(0, 1)),
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, (1, 3), padding=(0, 1))
        self.pool = nn.MaxPool2d((1, time_pool))

    def forward(self, maps: Tensor) -> Tensor:
        return self.pool((self.body(maps) + self.shortcut(maps)).contiguous(memory_format=torch.channels_last))


class Graph(nn.Module):
    def __init__(self, kept: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(0.2)
        self.attend, self.pool = GraphAttention(CHANNELS[-1], GRAPH_WIDTH, 2.0), GraphPool(GRAPH_WIDTH, kept)

    def forward(self, nodes: Tensor) -> Tensor:
        nodes = self.dropout(nodes)
        return self.pool(self.attend(nodes, nodes))


class Stack(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.node = nn.Parameter(torch.randn(1, 1, GRAPH_WIDTH))
        self.first = HeterogeneousAttention(GRAPH_WIDTH, STACK_WIDTH, 100.0)
        self.pool_temporal, self.pool_spectral = GraphPool(STACK_WIDTH, 0.5), GraphPool(STACK_WIDTH, 0.5)
        self.second = HeterogeneousAttention(STACK_WIDTH, STACK_WIDTH, 100.0)
        self.dropout = nn.Dropout(0.2)

    def forward(self, temporal: Tensor, spectral: Tensor) -> list[Tensor]:
        temporal, spectral, node = self.first(temporal, spectral, self.node)
        graphs = self.pool_temporal(temporal), self.pool_spectral(spectral), node
        return [self.dropout(graph + update) for graph, update in zip(graphs, self.second(*graphs))]


class Aasist(Head):
    size = 5 * STACK_WIDTH

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        on_samples = config.backbone is None
        self.bands = SincFilters() if on_samples else nn.Linear(width, ENCODER_BANDS)
        blocks = (ResidualBlock(inputs, outputs, 3 if on_samples else 1) for inputs, outputs in pairwise(CHANNELS))
        self.encoder = nn.Sequential(nn.MaxPool2d(3), nn.BatchNorm2d(1), nn.SELU(), *blocks)
        bands = SINC_FILTERS if on_samples else ENCODER_BANDS
        self.band_positions = nn.Parameter(torch.randn(bands // 3, CHANNELS[-1]))
        self.spectral, self.temporal = Graph(0.5), Graph(0.7)
        self.stacks = nn.ModuleList([Stack(), Stack()])
        self.embed = nn.Dropout(0.5)

    def pool(self, streams: list[Tensor]) -> Tensor:
        maps = self.encoder(self.bands(streams[0]).mT[:, None]).abs().float()  # (B, C, bands, T)
        with torch.autocast(maps.device.type, enabled=False):  # rounding would change which nodes are kept
            graphs = self.temporal(maps.amax(2).mT), self.spectral(maps.amax(3).mT + self.band_positions)
            temporal, spectral, node = map(torch.maximum, *(stack(*graphs) for stack in self.stacks))
        readout = [temporal.abs().amax(1), temporal.mean(1), spectral.abs().amax(1), spectral.mean(1), node[:, 0]]
        return torch.cat(readout, dim=1)
