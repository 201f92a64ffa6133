"""ECAPA-TDNN (Desplanques et al., 2020)."""

import torch
from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.heads import Head

SCALE = 8
BOTTLENECK = 128
AGGREGATION = 1536


def _tdnn(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv1d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation)
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm1d(outputs))


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(channels, width), nn.ReLU(), nn.Linear(width, channels), nn.Sigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        """(B, C, ...), each channel scaled by a gate on all channels' means."""
        gates = self.gate(maps.flatten(2).mean(2))
        return maps * gates.view(*gates.shape, *[1] * (maps.ndim - 2))


class SeRes2Block(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.enter, self.leave = _tdnn(channels, channels), _tdnn(channels, channels)
        self.scales = nn.ModuleList(_tdnn(channels // SCALE, channels // SCALE, 3, dilation) for _ in range(SCALE - 1))
        self.excite = SqueezeExcitation(channels, min(BOTTLENECK, channels))

    def forward(self, frames: Tensor) -> Tensor:
        untouched, *groups = self.enter(frames).chunk(SCALE, dim=1)
        outputs: list[Tensor] = []
        for layer, group in zip(self.scales, groups):
            outputs.append(layer(group + outputs[-1] if outputs else group))
        return frames + self.excite(self.leave(torch.cat([untouched, *outputs], dim=1)))


def _statistics(frames: Tensor, weights: Tensor | float) -> Tensor:
    """The weighted mean and deviation over time: (B, C, T) → (B, 2C, 1)."""
    mean = (frames * weights).sum(2, keepdim=True)
    variance = ((frames - mean).square() * weights).sum(2, keepdim=True)
    return torch.cat([mean, variance.clamp(min=1e-6).sqrt()], dim=1)


class Ecapa(Head):
    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        channels, self.size = config.channels, config.embedding
        wide = min(AGGREGATION, 3 * channels)
        self.stem = _tdnn(width, channels, 5)
        self.blocks = nn.ModuleList(SeRes2Block(channels, dilation) for dilation in (2, 3, 4))
        self.aggregate = nn.Sequential(nn.Conv1d(3 * channels, wide, 1), nn.ReLU())
        # One map of [frame; utterance statistics], split so that the statistics are mapped once and not T times.
        self.local, self.context = nn.Conv1d(wide, BOTTLENECK, 1), nn.Conv1d(2 * wide, BOTTLENECK, 1, bias=False)
        self.attend = nn.Sequential(nn.ReLU(), nn.BatchNorm1d(BOTTLENECK), nn.Tanh(), nn.Conv1d(BOTTLENECK, wide, 1))
        self.embed = nn.Sequential(nn.BatchNorm1d(2 * wide), nn.Linear(2 * wide, self.size), nn.BatchNorm1d(self.size))

    def pool(self, streams: list[Tensor]) -> Tensor:
        outputs = [self.stem(streams[0].mT)]
        for block in self.blocks:
            outputs.append(block(sum(outputs[1:], outputs[0])))
        frames = self.aggregate(torch.cat(outputs[1:], dim=1)).float()
        logits = self.attend(self.local(frames) + self.context(_statistics(frames, 1 / frames.shape[2])))
        return _statistics(frames, logits.float().softmax(2)).squeeze(2)
