"""Deep prompts: the learnt rows, wavelet and regular, that each layer sees before the audio (Eq. 1 to 3)."""

from itertools import product

import pywt
import torch
from torch import Tensor, nn

from sasvkit.base.config import PromptConfig

HAAR = pywt.Wavelet("haar")
LOW_AND_HIGH_PASS = (HAAR.dec_lo, HAAR.dec_hi)


def _filter_pairs(maps: Tensor, taps: list[float], axis: int) -> Tensor:
    """Convolve with two taps at a stride of two along the negative `axis`, which halves its length."""
    even, odd = maps.unflatten(axis, (-1, 2)).unbind(axis)
    return taps[1] * even + taps[0] * odd


def haar(maps: Tensor) -> Tensor:
    """Eq. 1 and 2 on (..., P, D): the four bands in `pywt.dwt2`'s order, reshaped row by row to (..., P, D)."""
    bands = []
    for channel_taps, prompt_taps in product(LOW_AND_HIGH_PASS, repeat=2):
        half = _filter_pairs(maps, channel_taps, axis=-1)
        bands.append(_filter_pairs(half, prompt_taps, axis=-2))
    return torch.stack(bands, dim=-3).reshape(maps.shape)


class Prompts(nn.Module):
    def __init__(self, config: PromptConfig, layers: int, width: int) -> None:
        super().__init__()

        def bank(count: int) -> nn.Parameter | None:
            values = torch.empty(layers, count, width).uniform_(-config.init, config.init)
            return nn.Parameter(values) if count else None

        self.wavelet = bank(config.wavelet)
        self.regular = bank(config.regular)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self) -> Tensor:
        """(layers, P, D), the wavelet prompts first. One dropout mask serves the whole batch."""
        banks = []
        if self.wavelet is not None:
            banks.append(haar(self.wavelet))
        if self.regular is not None:
            banks.append(self.regular)
        return self.dropout(torch.cat(banks, dim=1))
