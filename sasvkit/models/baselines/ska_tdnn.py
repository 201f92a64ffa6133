"""SKA-TDNN (Mun et al., 2022): a two-dimensional front end with selective kernels, then ECAPA-TDNN.

The front end works on maps (B, channels, frequencies, T).
"""

from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.baselines.ecapa import Ecapa, SqueezeExcitation

KERNEL_SIZES = (3, 5)
CHANNEL_AXIS, FREQUENCY_AXIS, TIME_AXIS = 1, 2, 3


def _convolution(inputs: int, outputs: int, kernel: int = 3, frequency_stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride=(frequency_stride, 1), padding=kernel // 2)
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm2d(outputs))


class SelectiveKernel(nn.Module):
    """Lets each of the `length` channels or frequencies on `axis` choose its own mix of a small and a large kernel."""

    def __init__(self, channels: int, axis: int, length: int) -> None:
        super().__init__()
        self.other_axes = [other for other in (CHANNEL_AXIS, FREQUENCY_AXIS, TIME_AXIS) if other != axis]
        self.kernels = nn.ModuleList(_convolution(channels, channels, size) for size in KERNEL_SIZES)
        bottleneck = max(length // 8, 16)
        self.choose = nn.Sequential(
            nn.Linear(length, bottleneck),
            nn.ReLU(),
            nn.Linear(bottleneck, len(KERNEL_SIZES) * length),
        )

    def forward(self, maps: Tensor) -> Tensor:
        small, large = (kernel(maps) for kernel in self.kernels)
        summary = (small + large).mean(self.other_axes, keepdim=True)
        logits = self.choose(summary.flatten(1)).unflatten(1, (len(KERNEL_SIZES), -1))  # (B, 2, length)
        small_share, large_share = logits.softmax(dim=1).unbind(dim=1)
        return small * small_share.view(summary.shape) + large * large_share.view(summary.shape)


class SkaBlock(nn.Module):
    def __init__(self, channels: int, frequencies: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _convolution(channels, channels),
            SelectiveKernel(channels, FREQUENCY_AXIS, frequencies),
            SelectiveKernel(channels, CHANNEL_AXIS, channels),
            SqueezeExcitation(channels, max(channels // 8, 1)),
        )

    def forward(self, maps: Tensor) -> Tensor:
        return (maps + self.body(maps)).relu()


class SkaTdnn(Ecapa):
    def __init__(self, config: ModelConfig, width: int) -> None:
        channels = config.channels // 8
        super().__init__(config, channels * width // 4)  # the front end halves the frequencies twice
        self.front = nn.Sequential(
            _convolution(1, channels, frequency_stride=2),
            SkaBlock(channels, width // 2),
            SkaBlock(channels, width // 2),
            _convolution(channels, channels, frequency_stride=2),
        )

    def pool(self, streams: list[Tensor]) -> Tensor:
        image = streams[0].mT[:, None]  # (B, 1, 80, T)
        frames = self.front(image).flatten(CHANNEL_AXIS, FREQUENCY_AXIS).mT  # (B, T, channels × 20)
        return super().pool([frames])
