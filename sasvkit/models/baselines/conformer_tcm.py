"""Conformer-TCM (Truong et al., 2024): a small Conformer with a class token, behind a self-supervised encoder.

Temporal-channel modelling (TCM) changes only the attention, in which a summary of each head's channels meets the
frames. W is the Conformer's width, H its number of heads, and M = 1 + T counts the class token and the frames.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sasvkit.base.config import ModelConfig, TcmConfig
from sasvkit.models.heads import Head
from sasvkit.models.linear import Linear

FEED_FORWARD_FACTOR = 4
CONVOLUTION_FACTOR = 2
LONGEST_WAVELENGTH = 10_000


def sinusoidal_positions(frames: int, width: int, device: torch.device) -> Tensor:
    """(T, W): sines in the even channels and cosines in the odd ones (Vaswani et al., 2017)."""
    frequencies = LONGEST_WAVELENGTH ** -(torch.arange(0, width, 2, device=device) / width)
    angles = torch.arange(frames, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def _feed_forward(width: int) -> nn.Sequential:
    inner = FEED_FORWARD_FACTOR * width
    return nn.Sequential(nn.LayerNorm(width), Linear(width, inner), nn.SiLU(), Linear(inner, width))


class TemporalChannelAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.head_projection = nn.Linear(width // heads, width)
        self.head_norm = nn.LayerNorm(width // heads)
        self.head_positions = nn.Parameter(torch.zeros(heads, width))
        self.qkv = Linear(width, 3 * width, bias=False)
        self.out = Linear(width, width)

    def _head_tokens(self, rows: Tensor) -> Tensor:
        """(B, M, W) → (B, H, W): each head's slice of the channels, averaged over time and widened."""
        slices = rows.mean(dim=1).unflatten(-1, (self.heads, -1))
        groups = self.head_projection(slices).unflatten(-1, (self.heads, -1))  # (B, H, H, W / H)
        return F.gelu(self.head_norm(groups)).flatten(2) + self.head_positions

    def _attend(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        return self.out(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))

    def forward(self, rows: Tensor) -> Tensor:
        """(B, M, W) → (B, M, W)."""
        rows = self.norm(rows)
        attended = self._attend(torch.cat([rows, self._head_tokens(rows)], dim=1))
        class_token, frames, head_tokens = attended.split([1, rows.shape[1] - 1, self.heads], dim=1)
        class_token = class_token + frames.mean(dim=1, keepdim=True) + head_tokens.mean(dim=1, keepdim=True)
        return torch.cat([class_token, frames], dim=1)


class Convolution(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        inner = CONVOLUTION_FACTOR * width
        self.norm = nn.LayerNorm(width)
        self.up = Linear(width, 2 * inner)
        self.depthwise = nn.Conv1d(inner, inner, kernel, padding=kernel // 2, groups=inner)
        self.inner_norm = nn.BatchNorm1d(inner)
        self.down = Linear(inner, width)

    def forward(self, rows: Tensor) -> Tensor:
        """(B, M, W) → (B, M, W)."""
        gated = F.glu(self.up(self.norm(rows)))
        mixed = F.silu(self.inner_norm(self.depthwise(gated.mT)))
        return self.down(mixed.mT.contiguous())


class TcmBlock(nn.Module):
    def __init__(self, config: TcmConfig) -> None:
        super().__init__()
        self.first = _feed_forward(config.width)
        self.attention = TemporalChannelAttention(config.width, config.heads)
        self.convolution = Convolution(config.width, config.kernel)
        self.second = _feed_forward(config.width)
        self.norm = nn.LayerNorm(config.width)

    def forward(self, rows: Tensor) -> Tensor:
        """(B, M, W) → (B, M, W)."""
        rows = rows + self.first(rows) / 2
        rows = rows + self.attention(rows)
        rows = rows + self.convolution(rows)
        return self.norm(rows + self.second(rows) / 2)


class ConformerTcm(Head):
    """The class token that leaves the last block is the embedding."""

    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.size = config.tcm.width
        self.projection = Linear(width, self.size)
        self.input_norm = nn.BatchNorm2d(1)
        self.class_token = nn.Parameter(torch.rand(1, 1, self.size))
        self.blocks = nn.Sequential(*(TcmBlock(config.tcm) for _ in range(config.tcm.blocks)))
        self.embed = nn.Identity()

    def pool(self, streams: list[Tensor]) -> Tensor:
        """(B, T, D) → (B, W)."""
        image = self.projection(streams[0])[:, None]  # one channel
        frames = F.selu(self.input_norm(image))[:, 0]
        frames = frames + sinusoidal_positions(frames.shape[1], self.size, frames.device)
        rows = torch.cat([self.class_token.expand(len(frames), -1, -1), frames], dim=1)
        return self.blocks(rows)[:, 0]
