import math

import torch
from torch.nn import functional as F

from sasvkit.base.config import ModelConfig, TcmConfig
from sasvkit.models.baselines.conformer_tcm import ConformerTcm
from sasvkit.models.network import count_parameters
from tests.models.support import Weights, relative_error, scrambled

WIDTH, HEADS = 12, 3
PART = WIDTH // HEADS


def attention(weights, rows):
    """One clip (M, W), a head at a time."""
    rows = weights.layer_norm("norm", rows)
    head_tokens = []
    for head, channels in enumerate(rows.split(PART, dim=1)):
        groups = weights.linear("head_projection", channels.mean(dim=0)).split(PART)
        token = torch.cat([F.gelu(weights.layer_norm("head_norm", group)) for group in groups])
        head_tokens.append(token + weights["head_positions"][head])
    tokens = torch.cat([rows, torch.stack(head_tokens)])
    queries, keys, values = (each.split(PART, dim=1) for each in weights.linear("qkv", tokens).split(WIDTH, dim=1))
    by_head = [(query @ key.T / PART**0.5).softmax(dim=1) @ value for query, key, value in zip(queries, keys, values)]
    attended = weights.linear("out", torch.cat(by_head, dim=1))
    attended[0] += attended[1:-HEADS].mean(dim=0) + attended[-HEADS:].mean(dim=0)
    return attended[:-HEADS]


def block(weights, rows):
    def feed_forward(own, rows):
        return own.linear("3", F.silu(own.linear("1", own.layer_norm("0", rows))))

    rows = rows + 0.5 * feed_forward(weights.at("first"), rows)
    rows = rows + attention(weights.at("attention"), rows)
    own = weights.at("convolution")
    values, gates = own.linear("up", own.layer_norm("norm", rows)).chunk(2, dim=1)
    mixed = own.convolve("depthwise", (values * gates.sigmoid()).T[None], padding="same", groups=2 * WIDTH)
    rows = rows + own.linear("down", F.silu(own.batch_norm("inner_norm", mixed))[0].T)
    return weights.layer_norm("norm", rows + 0.5 * feed_forward(weights.at("second"), rows))


def position(frame, channel):
    angle = frame / 10_000 ** ((channel - channel % 2) / WIDTH)
    return math.cos(angle) if channel % 2 else math.sin(angle)


@torch.no_grad()
def test_the_head_follows_its_definition():
    head = scrambled(ConformerTcm(ModelConfig(tcm=TcmConfig(width=WIDTH, heads=HEADS, blocks=2, kernel=5)), 7))
    for each in head.blocks:
        each.attention.head_positions.normal_()
    weights, clips = Weights(head.state_dict()), torch.randn(2, 9, 7)
    positions = torch.tensor([[position(frame, channel) for channel in range(WIDTH)] for frame in range(9)])
    expected = []
    for frames in clips:
        rows = F.selu(weights.batch_norm("input_norm", weights.linear("projection", frames)[None, None]))[0, 0]
        rows = torch.cat([weights["class_token"][0], rows + positions])
        expected.append(block(weights.at("blocks.1"), block(weights.at("blocks.0"), rows))[0])
    assert relative_error(head.embed(head.pool([clips])), torch.stack(expected)) < 1e-5


def test_its_size_behind_xls_r_is_as_documented():
    assert round(count_parameters(ConformerTcm(ModelConfig(), 1024)) / 1e6, 2) == 2.38
