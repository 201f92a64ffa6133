"""AASIST's graph layers. A graph is its nodes (B, nodes, width), and every node is joined to every other."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class GraphAttention(nn.Module):
    """An edge's weight comes from the product of its two nodes. Each kind of edge has its own scoring vector."""

    def __init__(
        self, inputs: int, outputs: int, temperature: float, edge_kinds: int = 1, normalise: bool = True
    ) -> None:
        super().__init__()
        self.temperature = temperature
        self.edges = nn.Sequential(nn.Linear(inputs, outputs), nn.Tanh(), nn.Linear(outputs, edge_kinds, bias=False))
        self.neighbours = nn.Linear(inputs, outputs)
        self.own = nn.Linear(inputs, outputs)
        self.norm = nn.BatchNorm1d(outputs) if normalise else None

    def forward(self, receivers: Tensor, senders: Tensor, kinds: Tensor | None = None) -> Tensor:
        """Receivers (B, R, inputs) attend to senders (B, S, inputs) over edges of `kinds` (R, S) → (B, R, outputs)."""
        logits = self.edges(receivers[:, :, None] * senders[:, None])  # (B, R, S, edge kinds)
        if kinds is not None:
            logits = logits.take_along_dim(kinds[None, :, :, None], dim=-1)
        attention = (logits.squeeze(-1) / self.temperature).softmax(dim=-1)
        nodes = self.neighbours(attention @ senders) + self.own(receivers)
        if self.norm is None:
            return nodes
        return F.selu(self.norm(nodes.mT).mT)


class GraphPool(nn.Module):
    """Gates each node by a learnt score, and keeps the `share` of the nodes that score highest, best first."""

    def __init__(self, width: int, share: float) -> None:
        super().__init__()
        self.share = share
        self.score = nn.Sequential(nn.Dropout(0.3), nn.Linear(width, 1), nn.Sigmoid())

    def forward(self, nodes: Tensor) -> Tensor:
        scores = self.score(nodes)  # (B, nodes, 1)
        count = max(int(nodes.shape[1] * self.share), 1)
        kept = scores.topk(count, dim=1).indices
        return (nodes * scores).take_along_dim(kept, dim=1)


class HeterogeneousAttention(nn.Module):
    """The paper's HS-GAL: attention across both graphs, and an update of the stack node, which only listens."""

    def __init__(self, inputs: int, outputs: int, temperature: float) -> None:
        super().__init__()
        self.temporal = nn.Linear(inputs, inputs)
        self.spectral = nn.Linear(inputs, inputs)
        self.dropout = nn.Dropout(0.2)
        self.nodes = GraphAttention(inputs, outputs, temperature, edge_kinds=3)
        self.stack = GraphAttention(inputs, outputs, temperature, normalise=False)

    def forward(self, temporal: Tensor, spectral: Tensor, stack: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The two graphs and the stack node, each (B, nodes, inputs) → the same, each (B, nodes, outputs)."""
        sizes = [temporal.shape[1], spectral.shape[1]]
        nodes = self.dropout(torch.cat([self.temporal(temporal), self.spectral(spectral)], dim=1))
        is_spectral = (torch.arange(sum(sizes), device=nodes.device) >= sizes[0]).long()
        kinds = is_spectral + is_spectral[:, None]  # 0 within the temporal graph, 1 across, 2 within the spectral one
        temporal, spectral = self.nodes(nodes, nodes, kinds).split(sizes, dim=1)
        return temporal, spectral, self.stack(stack, nodes)
