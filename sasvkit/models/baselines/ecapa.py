"""ECAPA-TDNN (Desplanques et al., 2020). Its layers work on frames (B, C, T), with C channels."""

import torch
from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.heads import Head

RES2_SCALE = 8
DILATIONS = (2, 3, 4)
BOTTLENECK = 128  # of the squeeze-excitation gates and of the attention
AGGREGATED_CHANNELS = 1536
VARIANCE_FLOOR = 1e-6


def _tdnn(inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> nn.Module:
    convolution = nn.Conv1d(inputs, outputs, kernel, padding=dilation * (kernel // 2), dilation=dilation)
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm1d(outputs))


class SqueezeExcitation(nn.Module):
    """Scales each channel of (B, C, ...) by a gate that sees the means of all channels."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.Linear(channels, width), nn.ReLU(), nn.Linear(width, channels), nn.Sigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        gates = self.gate(maps.flatten(2).mean(dim=2))  # (B, C)
        other_axes = [1] * (maps.ndim - 2)
        return maps * gates.view(*gates.shape, *other_axes)


class SeRes2Block(nn.Module):
    """The channels are split into groups. Each group's convolution also hears the output of the one before it."""

    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        group = channels // RES2_SCALE
        self.enter = _tdnn(channels, channels)
        self.leave = _tdnn(channels, channels)
        self.scales = nn.ModuleList(_tdnn(group, group, 3, dilation) for _ in range(RES2_SCALE - 1))
        self.excite = SqueezeExcitation(channels, min(BOTTLENECK, channels))

    def forward(self, frames: Tensor) -> Tensor:
        untouched, *groups = self.enter(frames).chunk(RES2_SCALE, dim=1)
        outputs: list[Tensor] = []
        for convolution, group in zip(self.scales, groups):
            if outputs:
                group = group + outputs[-1]
            outputs.append(convolution(group))
        joined = self.leave(torch.cat([untouched, *outputs], dim=1))
        return frames + self.excite(joined)


def _mean_and_deviation(frames: Tensor, weights: Tensor | float) -> Tensor:
    """(B, C, T) → (B, 2C, 1). The weights sum to 1 over time."""
    mean = (frames * weights).sum(dim=2, keepdim=True)
    variance = ((frames - mean).square() * weights).sum(dim=2, keepdim=True)
    return torch.cat([mean, variance.clamp(min=VARIANCE_FLOOR).sqrt()], dim=1)


class Ecapa(Head):
    def __init__(self, config: ModelConfig, width: int) -> None:
        super().__init__()
        self.size = config.embedding
        channels = config.channels
        all_blocks = len(DILATIONS) * channels
        aggregated = min(AGGREGATED_CHANNELS, all_blocks)
        self.stem = _tdnn(width, channels, kernel=5)
        self.blocks = nn.ModuleList(SeRes2Block(channels, dilation) for dilation in DILATIONS)
        self.aggregate = nn.Sequential(nn.Conv1d(all_blocks, aggregated, 1), nn.ReLU())
        # The paper maps [frame; the utterance's statistics]. In two parts, the statistics are mapped only once.
        self.local = nn.Conv1d(aggregated, BOTTLENECK, 1)
        self.context = nn.Conv1d(2 * aggregated, BOTTLENECK, 1, bias=False)
        self.attend = nn.Sequential(
            nn.ReLU(),
            nn.BatchNorm1d(BOTTLENECK),
            nn.Tanh(),
            nn.Conv1d(BOTTLENECK, aggregated, 1),
        )
        self.embed = nn.Sequential(
            nn.BatchNorm1d(2 * aggregated),
            nn.Linear(2 * aggregated, self.size),
            nn.BatchNorm1d(self.size),
        )

    def _attentive_statistics(self, frames: Tensor) -> Tensor:
        """(B, C, T) → (B, 2C). Each channel has its own attention over time."""
        local = self.local(frames)
        context = self.context(_mean_and_deviation(frames, 1 / frames.shape[2]))
        logits = self.attend(local + context)
        return _mean_and_deviation(frames, logits.float().softmax(dim=2)).squeeze(2)

    def pool(self, streams: list[Tensor]) -> Tensor:
        stem = self.stem(streams[0].mT)
        block_outputs: list[Tensor] = []
        for block in self.blocks:  # each reads the sum of all that came before it
            block_outputs.append(block(sum(block_outputs, start=stem)))
        frames = self.aggregate(torch.cat(block_outputs, dim=1))
        return self._attentive_statistics(frames.float())
