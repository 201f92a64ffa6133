"""SKA-TDNN (Mun et al., 2022): a two-dimensional front end with selective kernels, then ECAPA's body."""

from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.models.baselines.ecapa import Ecapa, SqueezeExcitation

KERNELS = (3, 5)
CHANNEL_AXIS, FREQUENCY_AXIS = 1, 2


def _convolution(inputs: int, outputs: int, kernel: int = 3, frequency_stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, (frequency_stride, 1), kernel // 2)
    return nn.Sequential(convolution, nn.ReLU(), nn.BatchNorm2d(outputs))


class SelectiveKernel(nn.Module):
    """Lets each channel, or each frequency, of (B, C, F, T) choose between two kernel sizes."""

    def __init__(self, channels: int, axis: int, length: int) -> None:
        super().__init__()
        self.others = tuple(other for other in (1, 2, 3) if other != axis)
        self.kernels = nn.ModuleList(_convolution(channels, channels, kernel) for kernel in KERNELS)
        width = max(length // 8, 16)
        self.choose = nn.Sequential(nn.Linear(length, width), nn.ReLU(), nn.Linear(width, len(KERNELS) * length))

    def forward(self, maps: Tensor) -> Tensor:
        small, large = (kernel(maps) for kernel in self.kernels)
        summary = (small + large).mean(self.others, keepdim=True)
        shares = self.choose(summary.flatten(1)).unflatten(1, (len(KERNELS), -1)).softmax(1)
        return small * shares[:, 0].view(summary.shape) + large * shares[:, 1].view(summary.shape)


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
        super().__init__(config, channels * width // 4)
        self.front = nn.Sequential(
            _convolution(1, channels, frequency_stride=2),
            SkaBlock(channels, width // 2),
            SkaBlock(channels, width // 2),
            _convolution(channels, channels, frequency_stride=2),
        )

    def pool(self, streams: list[Tensor]) -> Tensor:
        return super().pool([self.front(streams[0].mT[:, None]).flatten(1, 2).mT])
