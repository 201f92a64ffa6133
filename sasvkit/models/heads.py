"""What every head offers. The table of heads is HEADS in base/config.py."""

import pkgutil

from torch import Tensor, nn

from sasvkit.base.config import HEADS, ModelConfig
from sasvkit.base.errors import SasvkitError
from sasvkit.models.own_classes import build_own


class Head(nn.Module):
    """Turns frames into an embedding. Its constructor takes the `ModelConfig` and the width D of a frame.

    `pool` does the heavy work and may run in bf16. `embed` maps its result to (B, size), and always runs in fp32.
    """

    streams = 1  # how many weighted sums of the layers it reads
    reads_samples = False  # without a backbone: whether it reads samples (B, S) and not filterbanks (B, F, 80)
    size: int
    embed: nn.Module

    def pool(self, streams: list[Tensor]) -> Tensor:
        """Streams (B, T, D) → one vector for each window (B, any width)."""
        raise NotImplementedError


def head_class(name: str) -> type[Head]:
    return pkgutil.resolve_name(HEADS[name])


def build_head(config: ModelConfig, width: int, allow_code: bool) -> Head:
    if config.head in HEADS:
        return head_class(config.head)(config, width)
    if not allow_code:
        raise SasvkitError(f"model.head names the Python code {config.head}; if you trust it, add --allow-code.")
    head = build_own(config.head, Head, (config, width), config.head_settings)
    if not isinstance(getattr(head, "size", None), int) or not callable(getattr(head, "embed", None)):
        raise SasvkitError(f"{config.head} must set `size` and `embed` in its constructor; see docs/extending.md.")
    return head
