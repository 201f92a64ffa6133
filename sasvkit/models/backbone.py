"""What every frozen encoder offers, and the unprompted pass that branches share."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from sasvkit.base.records import BackboneInfo
from sasvkit.base.storage import digest

Prepared = tuple[Tensor, ...]


def mark(tensors: Iterable[Tensor]) -> str:
    """A fingerprint from both ends of each tensor: any retraining changes it, and it reads almost nothing."""
    return digest(*(torch.cat([flat[:64], flat[-64:]]).float().numpy() for flat in map(torch.flatten, tensors)))[:12]


class Backbone(nn.Module):
    """A layer is split in two, so that its first part runs once for a prompt and not once for each clip."""

    info: BackboneInfo

    def embed(self, features: Tensor) -> Tensor:
        """Normalised log-mel (B, F, 80) or samples (B, S) → (B, T, D)."""
        raise NotImplementedError

    def prepare(self, index: int, rows: Tensor) -> Prepared:
        """The part of layer `index` that treats each of the rows (B, N, D) alone."""
        return (rows,)

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        """The rest of the layer on [prompts; audio], returning the audio's rows (B, T, D): Eq. 3 and 6."""
        raise NotImplementedError

    def compile_layers(self) -> None:
        raise NotImplementedError


def prepend(prompts: Tensor, audio: Tensor) -> Tensor:
    """(1, P, D) and (B, T, D) → (B, P + T, D)."""
    return torch.cat([prompts.to(audio.dtype).expand(audio.shape[0], -1, -1), audio], dim=1)


class Trunk:
    """One batch's pass through the layers without prompts. Each step is computed once, whichever branch asks."""

    def __init__(self, backbone: Backbone, features: Tensor) -> None:
        self.backbone = backbone
        with torch.no_grad():
            self._inputs = [backbone.embed(features)]
        self._prepared: dict[int, Prepared] = {}

    @torch.no_grad()
    def prepared(self, index: int) -> Prepared:
        """Layer `index`'s first part, for a branch whose prompts start there."""
        if index not in self._prepared:
            self._prepared[index] = self.backbone.prepare(index, self.output(index - 1))
        return self._prepared[index]

    @torch.no_grad()
    def output(self, index: int) -> Tensor:
        for layer in range(len(self._inputs) - 1, index + 1):
            audio = self._prepared.get(layer) or self.backbone.prepare(layer, self._inputs[layer])
            self._inputs.append(self.backbone.finish(layer, audio, None))
        return self._inputs[index + 1]
