"""W2V-BERT 2.0's Conformer (Gulati et al., 2020), computing only what the audio's rows need.

The tests compare it with transformers' own layers on [prompts; audio]. M = P + T is the length of that sequence.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from sasvkit.models.backbone import Backbone, Prepared, prepend
from sasvkit.models.linear import Linear

ALIGNMENT = 8  # a GPU's fast matrix kernels need widths that are a multiple of this


@dataclass(frozen=True)
class ConformerShape:
    """The fields are named as in the backbone's config.json."""

    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    conv_depthwise_kernel_size: int
    left_max_position_embeddings: int
    right_max_position_embeddings: int
    feature_projection_input_dim: int
    layer_norm_eps: float

    def layer_norm(self) -> nn.LayerNorm:
        return nn.LayerNorm(self.hidden_size, self.layer_norm_eps)


class HalfFeedForward(nn.Module):
    """x + FFN(x) / 2. One opens each layer and one closes it."""

    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        self.norm = shape.layer_norm()
        self.up = Linear(shape.hidden_size, shape.intermediate_size)
        self.down = Linear(shape.intermediate_size, shape.hidden_size)

    def forward(self, rows: Tensor) -> Tensor:
        hidden = self.up(self.norm(rows), swish=True)
        return rows.add(self.down(hidden), alpha=0.5)


def _skew(by_distance: Tensor, left: int) -> Tensor:
    """(B, heads, M, distances) → (B, heads, M, M), with row i moved so that its column `left` comes to column i."""
    length = by_distance.shape[2]
    padded = F.pad(by_distance, (0, length, 0, 1))
    shorter_row = padded.shape[3] - 1
    return padded.flatten(2)[..., left : left + length * shorter_row].unflatten(2, (length, -1))[..., :length]


class RelativeAttention(nn.Module):
    """Self-attention (Eq. 4 and 5) with a learnt vector for each distance from query to key (Shaw et al., 2018)."""

    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        width = shape.hidden_size
        self.heads = shape.num_attention_heads
        self.left = shape.left_max_position_embeddings
        self.right = shape.right_max_position_embeddings
        self.norm = shape.layer_norm()
        self.qkv = Linear(width, 3 * width)
        self.out = Linear(width, width)
        self.distances = nn.Parameter(torch.empty(self.left + self.right + 1, width // self.heads))

    def project(self, rows: Tensor) -> Tensor:
        """Eq. 4: (B, M, D) → queries, keys and values side by side (B, M, 3D)."""
        return self.qkv(self.norm(rows))

    def _position_bias(self, query: Tensor) -> Tensor:
        """(B, heads, M, D / heads) → (B, heads, M, M). Each query meets the few distances once, not every key."""
        batch, heads, length, head_width = query.shape
        distances = F.pad(self.distances, (0, 0, 0, -len(self.distances) % ALIGNMENT))
        by_distance = query @ (distances.T * head_width**-0.5)
        positions = torch.arange(length, device=query.device)
        columns = (positions - positions[:, None]).clamp(-self.left, self.right) + self.left
        if not by_distance.requires_grad:
            return by_distance.gather(-1, columns.expand(batch, heads, -1, -1))
        # The same values. A gather's backward pass would add up all far keys' gradients one by one, slowly and in bf16.
        last = self.left + self.right
        near = _skew(by_distance, self.left)
        return near.where(columns > 0, by_distance[..., :1]).where(columns < last, by_distance[..., last, None])

    def _attend(self, qkv: Tensor) -> Tensor:
        by_head = qkv.unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)  # (3, B, heads, M, D / heads)
        query, key, value = by_head.unbind()
        attended = F.scaled_dot_product_attention(query, key, value, self._position_bias(query))
        return attended.transpose(1, 2).flatten(2)

    def forward(self, qkv: Tensor) -> Tensor:
        """Eq. 5: the result of `project` (B, M, 3D) → (B, M, D)."""
        if qkv.requires_grad and qkv.is_cpu:
            # A CPU has no fused kernel for this, and would keep the M × M weights for the backward pass.
            attended = checkpoint(self._attend, qkv, use_reentrant=False, preserve_rng_state=False)
        else:
            attended = self._attend(qkv)
        return self.out(attended)


class CausalConvolution(nn.Module):
    """A pointwise convolution with a GLU, a depthwise convolution over the past, and another pointwise one."""

    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        width = shape.hidden_size
        self.context = shape.conv_depthwise_kernel_size - 1
        self.norm = shape.layer_norm()
        self.up = Linear(width, 2 * width, bias=False)
        self.depthwise = nn.Conv2d(width, width, (1, shape.conv_depthwise_kernel_size), groups=width, bias=False)
        self.inner_norm = shape.layer_norm()
        self.down = Linear(width, width, bias=False)

    def forward(self, rows: Tensor, prompt_count: int) -> Tensor:
        """(B, P + T, D) → (B, T, D). The prompts are the first frames' past, and are not needed after that."""
        gated = F.glu(self.up(self.norm(rows)))
        # With more prompts than context the padding is negative, which drops the earliest prompts.
        padded = F.pad(gated, (0, 0, self.context - prompt_count, 0))
        # Seen as a channels-last image (B, D, 1, time), the rows need no transposed copy.
        image = padded[:, None].permute(0, 3, 1, 2)
        mixed = self.depthwise(image).permute(0, 2, 3, 1).squeeze(1)
        return self.down(F.silu(self.inner_norm(mixed)))


class ConformerLayer(nn.Module):
    def __init__(self, shape: ConformerShape) -> None:
        super().__init__()
        self.first = HalfFeedForward(shape)
        self.attention = RelativeAttention(shape)
        self.convolution = CausalConvolution(shape)
        self.second = HalfFeedForward(shape)
        self.norm = shape.layer_norm()

    def prepare(self, rows: Tensor) -> Prepared:
        """(B, rows, D) → the residual stream (B, rows, D), and its queries, keys and values (B, rows, 3D)."""
        rows = self.first(rows)
        return rows, self.attention.project(rows)

    def finish(self, audio: Prepared, prompts: Prepared | None) -> Tensor:
        """The layer's output for the audio (B, T, D)."""
        rows, qkv = audio
        prompt_count = 0
        if prompts is not None:
            prompt_rows, prompt_qkv = prompts
            prompt_count = prompt_rows.shape[1]
            rows = prepend(prompt_rows, rows)
            qkv = prepend(prompt_qkv, qkv)
        rows = rows + self.attention(qkv)
        rows = rows[:, prompt_count:] + self.convolution(rows, prompt_count)
        return self.norm(self.second(rows))


def _prepare_prompts(layer: ConformerLayer, rows: Tensor) -> Prepared:
    """A function of its own, because one that the compiler sees with two lengths is compiled for any length."""
    return layer.prepare(rows)


class Conformer(Backbone):
    can_be_recorded = True

    def __init__(self, shape: ConformerShape, depth: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(shape.feature_projection_input_dim, shape.layer_norm_eps)
        self.projection = Linear(shape.feature_projection_input_dim, shape.hidden_size)
        self.layers = nn.ModuleList(ConformerLayer(shape) for _ in range(depth))
        self._prepare = ConformerLayer.prepare
        self._prepare_prompts = _prepare_prompts
        self._finish = ConformerLayer.finish

    def embed(self, features: Tensor) -> Tensor:
        frame_pairs = features.unflatten(1, (-1, 2)).flatten(2)  # (B, F / 2, 160)
        return self.projection(self.norm(frame_pairs)).to(features.dtype)

    def layer(self, index: int) -> ConformerLayer:
        layer = self.layers[index]
        assert isinstance(layer, ConformerLayer)
        return layer

    def prepare(self, index: int, rows: Tensor) -> Prepared:
        return self._prepare(self.layer(index), rows)

    def prepare_prompts(self, index: int, rows: Tensor) -> Prepared:
        return self._prepare_prompts(self.layer(index), rows)

    def finish(self, index: int, audio: Prepared, prompts: Prepared | None) -> Tensor:
        return self._finish(self.layer(index), audio, prompts)

    def stage_modules(self, stage: int) -> list[nn.Module]:
        return [self.layer(stage - 1)] if stage else [self.norm, self.projection]

    def compile_layers(self) -> None:
        """All layers have the same shape, so each part is compiled once and serves them all."""
        self._prepare = torch.compile(ConformerLayer.prepare)
        self._prepare_prompts = torch.compile(_prepare_prompts)
        self._finish = torch.compile(ConformerLayer.finish)
