"""AASIST's graph layers. Nodes are (B, N, D), and every node is joined to every other."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class GraphAttention(nn.Module):
    """An edge's weight comes from the product of its two nodes. Each kind of edge has its own scoring vector."""

    def __init__(self, inputs: int, outputs: int, temperature: float, edge_kinds: int = 1, normalise: bool = True):
        super().__init__()
        self.temperature = temperature
        self.edges = nn.Sequential(nn.Linear(inputs, outputs), nn.Tanh(), nn.Linear(outputs, edge_kinds, bias=False))
        self.neighbours, self.own = nn.Linear(inputs, outputs), nn.Linear(inputs, outputs)
        self.norm = nn.BatchNorm1d(outputs) if normalise else None

    def forward(self, receivers: Tensor, senders: Tensor, kinds: Tensor | None = None) -> Tensor:
        logits = self.edges(receivers[:, :, None] * senders[:, None])
        logits = logits if kinds is None else logits.take_along_dim(kinds[None, :, :, None], dim=-1)
        nodes = self.neighbours((logits.squeeze(-1) / self.temperature).softmax(-1) @ senders) + self.own(receivers)
        return nodes if self.norm is None else F.selu(self.norm(nodes.mT).mT)


class GraphPool(nn.Module):
    """Keeps the share of the nodes that score highest."""

    def __init__(self, width: int, share: float) -> None:
        super().__init__()
        self.share = share
        self.score = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, 1), nn.Sigmoid())

    def forward(self, nodes: Tensor) -> Tensor:
        scores = self.score(nodes)
        kept = scores.topk(max(int(nodes.shape[1] * self.share), 1), dim=1).indices
        return (nodes * scores).take_along_dim(kept, dim=1)


class HeterogeneousAttention(nn.Module):
    """Joins the temporal and the spectral graph, and updates a stack node that listens to both."""

    def __init__(self, inputs: int, outputs: int, temperature: float) -> None:
        super().__init__()
        self.temporal, self.spectral = nn.Linear(inputs, inputs), nn.Linear(inputs, inputs)
        self.dropout = nn.Dropout(0.2)
        self.nodes = GraphAttention(inputs, outputs, temperature, edge_kinds=3)
        self.stack = GraphAttention(inputs, outputs, temperature, normalise=False)

    def forward(self, temporal: Tensor, spectral: Tensor, stack: Tensor) -> tuple[Tensor, ...]:
        nodes = self.dropout(torch.cat([self.temporal(temporal), self.spectral(spectral)], dim=1))
        is_spectral = (torch.arange(nodes.shape[1], device=nodes.device) >= temporal.shape[1]).long()
        updated = self.nodes(nodes, nodes, is_spectral + is_spectral[:, None])
        return *updated.split([temporal.shape[1], spectral.shape[1]], dim=1), self.stack(stack, nodes)
