"""W2V-BERT 2.0's Conformer, computing only what the audio's rows need. The stock layers are its oracle."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from sasvkit.models.backbone import Backbone, Prepared, prepend
from sasvkit.models.linear import Linear


@dataclass(frozen=True)
class ConformerShape:
    """Named as in the backbone's config.json."""

    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    conv_depthwise_kernel_size: int
    left_max_position_embeddings: int
    right_max_position_embeddings: int
    feature_projection_input_dim: int
    layer_norm_eps: float

    def norm(self) -> nn.LayerNorm:
        return nn.LayerNorm(self.hidden_size, self.layer_norm_eps)


class HalfFeedForward(nn.Module):
    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        self.norm = shape.norm()
        self.up = Linear(shape.hidden_size, shape.intermediate_size)
        self.down = Linear(shape.intermediate_size, shape.hidden_size)

    def forward(self, rows: Tensor) -> Tensor:
        return rows.add(self.down(self.up(self.norm(rows), swish=True)), alpha=0.5)


class RelativeAttention(nn.Module):
    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        self.heads = shape.num_attention_heads
        self.left, self.right = shape.left_max_position_embeddings, shape.right_max_position_embeddings
        self.norm = shape.norm()
        self.qkv = Linear(shape.hidden_size, 3 * shape.hidden_size)
        self.out = Linear(shape.hidden_size, shape.hidden_size)
        self.distances = nn.Parameter(torch.empty(self.left + self.right + 1, shape.hidden_size // self.heads))

    def _attend(self, qkv: Tensor) -> Tensor:
        query, key, value = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        positions = torch.arange(qkv.shape[1], device=qkv.device)
        distance = (positions - positions[:, None]).clamp(-self.left, self.right) + self.left
        by_distance = query @ (self.distances.T * query.shape[-1] ** -0.5)
        bias = by_distance.gather(-1, distance.expand(*query.shape[:2], -1, -1))
        return F.scaled_dot_product_attention(query, key, value, bias).transpose(1, 2).flatten(2)

    def forward(self, qkv: Tensor) -> Tensor:
        """(B, M, 3D) → (B, M, D)."""
        if qkv.requires_grad and qkv.is_cpu:  # no fused kernel there, so recompute the M × M weights, not keep them
            return self.out(checkpoint(self._attend, qkv, use_reentrant=False, preserve_rng_state=False))
        return self.out(self._attend(qkv))


class CausalConvolution(nn.Module):
    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        width = shape.hidden_size
        self.norm, self.inner_norm = shape.norm(), shape.norm()
        self.up = Linear(width, 2 * width, bias=False)
        self.depthwise = nn.Conv2d(width, width, (1, shape.conv_depthwise_kernel_size), groups=width, bias=False)
        self.down = Linear(width, width, bias=False)

    def forward(self, rows: Tensor, prompts: int) -> Tensor:
        """(B, P + T, D) → (B, T, D). The prompts stand in the audio's left context and end here."""
        gated = F.pad(F.glu(self.up(self.norm(rows))), (0, 0, self.depthwise.kernel_size[1] - 1 - prompts, 0))
        # Seen as a channels-last image, (B, T, D) needs no transposed copy.
        mixed = self.depthwise(gated[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        return self.down(F.silu(self.inner_norm(mixed)))


class ConformerLayer(nn.Module):
    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        self.first, self.second = HalfFeedForward(shape), HalfFeedForward(shape)
        self.attention = RelativeAttention(shape)
        self.convolution = CausalConvolution(shape)
        self.norm = shape.norm()

    def prepare(self, rows: Tensor) -> Prepared:
        rows = self.first(rows)
        return rows, self.attention.qkv(self.attention.norm(rows))

    def finish(self, audio: Prepared, prompts: Prepared | None) -> Tensor:
        count = 0 if prompts is None else prompts[0].shape[1]
        rows, qkv = audio if prompts is None else (prepend(prompts[0], audio[0]), prepend(prompts[1], audio[1]))
        rows = rows + self.attention(qkv)
        rows = rows[:, count:] + self.convolution(rows, count)
        return self.norm(self.second(rows))


class Conformer(Backbone):
    def __init__(self, shape: ConformerShape, depth: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.feature_projection_input_dim, shape.layer_norm_eps)
        self.projection = Linear(shape.feature_projection_input_dim, shape.hidden_size)
        self.layers = nn.ModuleList(ConformerLayer(shape) for _ in range(depth))
        self._prepare, self._finish = ConformerLayer.prepare, ConformerLayer.finish

    def embed(self, features: Tensor) -> Tensor:
        pairs = features.unflatten(1, (-1, 2)).flatten(2)
        return self.projection(self.norm(pairs)).to(features.dtype)

    def layer(self, index: int) -> ConformerLayer:
        layer = self.layers[index]
        assert isinstance(layer, ConformerLayer)
        return layer

    def prepare(self, index: int, rows: Tensor) -> Prepared:
        return self._prepare(self.layer(index), rows)

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        return self._finish(self.layer(index), audio, prompts)

    def compile_layers(self) -> None:
        """All layers have one shape, so each half compiles once and serves them all."""
        self._prepare, self._finish = torch.compile(ConformerLayer.prepare), torch.compile(ConformerLayer.finish)
