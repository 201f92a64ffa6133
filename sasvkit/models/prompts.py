"""Deep regular and wavelet prompts (Eq. 1 to 3)."""

import pywt
import torch
from torch import Tensor, nn

from sasvkit.base.config import PromptConfig


def haar(maps: Tensor) -> Tensor:
    """Eq. 1 and 2 on (..., P, D): `pywt.dwt2`'s four bands in its order, reshaped row-major to (..., P, D)."""
    wavelet = pywt.Wavelet("haar")

    def filtered(rows: Tensor, taps: list[float], axis: int) -> Tensor:
        even, odd = rows.unflatten(axis, (-1, 2)).unbind(axis)
        return taps[1] * even + taps[0] * odd

    filters = (wavelet.dec_lo, wavelet.dec_hi)
    bands = [filtered(filtered(maps, across, -1), down, -2) for across in filters for down in filters]
    return torch.stack(bands, dim=-3).reshape(maps.shape)


class Prompts(nn.Module):
    def __init__(self, config: PromptConfig, layers: int, width: int) -> None:
        super().__init__()

        def bank(count: int) -> nn.Parameter | None:
            values = torch.empty(layers, count, width).uniform_(-config.init, config.init)
            return nn.Parameter(values) if count else None

        self.wavelet, self.regular = bank(config.wavelet), bank(config.regular)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self) -> Tensor:
        """(layers, P, D), wavelet first. One dropout mask serves the whole batch."""
        banks = [None if self.wavelet is None else haar(self.wavelet), self.regular]
        return self.dropout(torch.cat([bank for bank in banks if bank is not None], dim=1))
