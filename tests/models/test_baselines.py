"""Each baseline against its paper's steps, written out again as plain functions of the stored weights."""

import numpy as np
import pytest
import scipy.signal
import torch
from torch.nn import functional as F

from sasvkit.base.config import ModelConfig
from sasvkit.models.baselines.aasist import Aasist
from sasvkit.models.baselines.ecapa import Ecapa
from sasvkit.models.baselines.embedding_fusion import EmbeddingFusion
from sasvkit.models.baselines.ska_tdnn import SkaTdnn
from tests.models.support import Weights, relative_error, scrambled


@torch.no_grad()
def assert_head_is(oracle, head, inputs):
    found = scrambled(head).embed(head.pool([inputs]))
    assert found.shape == (len(inputs), head.size)
    assert relative_error(found, oracle(Weights(head.state_dict()), inputs)) < 5e-6


# ECAPA-TDNN and SKA-TDNN


def conv_relu_norm(weights, maps, kernel, padding="same", **options):
    assert weights["0.weight"].shape[-1] == kernel
    return weights.batch_norm("2", weights.convolve("0", maps, padding=padding, **options).relu())


def channel_gates(weights, means):
    return weights.linear("gate.2", weights.linear("gate.0", means).relu()).sigmoid()


def se_res2_block(weights, frames, dilation):
    x = conv_relu_norm(weights.at("enter"), frames, 1).chunk(8, dim=1)
    y = [x[0], conv_relu_norm(weights.at("scales.0"), x[1], 3, dilation=dilation)]
    for i in range(2, 8):
        y.append(conv_relu_norm(weights.at(f"scales.{i - 1}"), x[i] + y[i - 1], 3, dilation=dilation))
    joined = conv_relu_norm(weights.at("leave"), torch.cat(y, dim=1), 1)
    return frames + joined * channel_gates(weights.at("excite"), joined.mean(2))[..., None]


def plain_ecapa(weights, features):
    stem = conv_relu_norm(weights.at("stem"), features.mT, 5)
    first = se_res2_block(weights.at("blocks.0"), stem, 2)
    second = se_res2_block(weights.at("blocks.1"), stem + first, 3)
    third = se_res2_block(weights.at("blocks.2"), stem + first + second, 4)
    frames = weights.convolve("aggregate.0", torch.cat([first, second, third], dim=1)).relu()

    deviation = frames.var(2, correction=0, keepdim=True).clamp(min=1e-6).sqrt()
    with_context = torch.cat([frames, frames.mean(2, keepdim=True).expand_as(frames), deviation.expand_as(frames)], 1)
    joint_weight = torch.cat([weights["local.weight"], weights["context.weight"]], dim=1)
    hidden = F.conv1d(with_context, joint_weight, weights["local.bias"]).relu()
    attention = weights.convolve("attend.3", weights.batch_norm("attend.1", hidden).tanh()).softmax(2)
    mean = (attention * frames).sum(2)
    variance = (attention * (frames - mean[..., None]) ** 2).sum(2)
    pooled = torch.cat([mean, variance.clamp(min=1e-6).sqrt()], dim=1)
    return weights.batch_norm("embed.2", weights.linear("embed.1", weights.batch_norm("embed.0", pooled)))


def selective_kernel(weights, maps, axis):
    """`axis` is "c" or "f", in the subscripts of the maps "bcft"."""
    small = conv_relu_norm(weights.at("kernels.0"), maps, 3)
    large = conv_relu_norm(weights.at("kernels.1"), maps, 5)
    summary = (small + large).mean((2, 3) if axis == "c" else (1, 3))
    for_small, for_large = weights.linear("choose.2", weights.linear("choose.0", summary).relu()).chunk(2, dim=1)
    small_share = (for_small - for_large).sigmoid()
    return large + torch.einsum(f"bcft,b{axis}->bcft", small - large, small_share)


def plain_ska_tdnn(weights, features):
    maps = conv_relu_norm(weights.at("front.0"), features.mT[:, None], 3, padding=1, stride=(2, 1))
    for block in (weights.at("front.1.body"), weights.at("front.2.body")):
        inner = conv_relu_norm(block.at("0"), maps, 3)
        inner = selective_kernel(block.at("1"), inner, "f")
        inner = selective_kernel(block.at("2"), inner, "c")
        inner = inner * channel_gates(block.at("3"), inner.mean((2, 3)))[..., None, None]
        maps = (maps + inner).relu()
    maps = conv_relu_norm(weights.at("front.3"), maps, 3, padding=1, stride=(2, 1))
    return plain_ecapa(weights, maps.reshape(len(maps), -1, maps.shape[-1]).mT)


def test_ecapa_tdnn():
    assert_head_is(plain_ecapa, Ecapa(ModelConfig(channels=64, embedding=12), 80), 3 * torch.randn(2, 30, 80))


def test_ska_tdnn():
    assert_head_is(plain_ska_tdnn, SkaTdnn(ModelConfig(channels=128, embedding=12), 80), 3 * torch.randn(2, 12, 80))


# AASIST


def sinc_bands(samples):
    mels = np.linspace(0, 2595 * np.log10(1 + 8000 / 700), 71)
    edges = 700 * (10 ** (mels / 2595) - 1)
    filters = []
    for band in range(70):
        cutoffs = [edge for edge in edges[band : band + 2] if 1 < edge < 7999]
        filters.append(scipy.signal.firwin(129, cutoffs, pass_zero=band == 0, scale=False, fs=16_000))
    return F.conv1d(samples[:, None], torch.tensor(np.array(filters), dtype=torch.float32)[:, None]).abs()


def aasist_encoder(weights, bands, time_pool):
    maps = F.selu(weights.batch_norm("1", F.max_pool2d(bands[:, None], 3)))
    for number in range(6):
        block = weights.at(3 + number)
        inner = F.selu(block.batch_norm("body.0.0", maps)) if number else maps
        inner = F.selu(block.batch_norm("body.2", block.convolve("body.1", inner, padding=(1, 1))))
        inner = block.convolve("body.4", inner, padding=(0, 1))
        shortcut = block.convolve("shortcut", maps, padding=(0, 1)) if number in (0, 2) else maps
        maps = F.max_pool2d(inner + shortcut, (1, time_pool))
    return maps


def attend(weights, node, senders, temperature, kinds):
    """One node (D,) hears the senders (S, D), over edges of the given kinds."""
    logits = (weights.linear("edges.0", node * senders).tanh() * weights["edges.2.weight"][kinds]).sum(1)
    return weights.linear("neighbours", (logits / temperature).softmax(0) @ senders) + weights.linear("own", node)


def graph_attention(weights, nodes, temperature, kinds_from):
    updated = [attend(weights, node, nodes, temperature, kinds_from(number)) for number, node in enumerate(nodes)]
    return F.selu(weights.batch_norm("norm", torch.stack(updated)))


def graph_pool(weights, nodes, share):
    gates = weights.linear("score.1", nodes).sigmoid()
    best_first = gates[:, 0].argsort(descending=True)
    return (nodes * gates)[best_first[: max(int(len(nodes) * share), 1)]]


def heterogeneous(weights, temporal, spectral, stack_node):
    split = len(temporal)
    nodes = torch.cat([weights.linear("temporal", temporal), weights.linear("spectral", spectral)])

    def kinds_from(number):
        to_temporal, to_spectral = (0, 1) if number < split else (1, 2)
        return [to_temporal] * split + [to_spectral] * len(spectral)

    updated = graph_attention(weights.at("nodes"), nodes, 100, kinds_from)
    return updated[:split], updated[split:], attend(weights.at("stack"), stack_node, nodes, 100, [0])


def aasist_graphs(weights, maps):
    """One utterance's encoded maps (channels, bands, T) → its readout."""
    temporal = maps.abs().amax(1).T
    spectral = maps.abs().amax(2).T + weights["band_positions"]
    temporal = graph_attention(weights.at("temporal.attend"), temporal, 2, lambda _: [0])
    spectral = graph_attention(weights.at("spectral.attend"), spectral, 2, lambda _: [0])
    temporal = graph_pool(weights.at("temporal.pool"), temporal, 0.7)
    spectral = graph_pool(weights.at("spectral.pool"), spectral, 0.5)
    results = []
    for stack in (weights.at("stacks.0"), weights.at("stacks.1")):
        t, s, node = heterogeneous(stack.at("first"), temporal, spectral, stack["node"][0, 0])
        t, s = graph_pool(stack.at("pool_temporal"), t, 0.5), graph_pool(stack.at("pool_spectral"), s, 0.5)
        more_t, more_s, more_node = heterogeneous(stack.at("second"), t, s, node)
        results.append((t + more_t, s + more_s, node + more_node))
    t, s, node = (torch.maximum(first, second) for first, second in zip(*results))
    return torch.cat([t.abs().amax(0), t.mean(0), s.abs().amax(0), s.mean(0), node])


def plain_aasist(weights, inputs):
    if inputs.ndim == 2:
        maps = aasist_encoder(weights.at("encoder"), sinc_bands(inputs), time_pool=3)
    else:
        maps = aasist_encoder(weights.at("encoder"), weights.linear("bands", inputs).mT, time_pool=1)
    return torch.stack([aasist_graphs(weights, one) for one in maps])


@pytest.mark.parametrize(("backbone", "shape"), [(None, (1, 5000)), ("encoder", (2, 36, 16))])
def test_aasist(backbone, shape):
    head = Aasist(ModelConfig(backbone=backbone), 16)
    for name, weight in head.named_parameters():
        if name.startswith("stacks") and name.endswith("edges.2.weight"):
            weight.data *= 300  # or a temperature of 100 makes all attention uniform
    assert_head_is(plain_aasist, head, 3 * torch.randn(shape))


def test_aasist_drops_out_at_the_papers_rates():
    head, rates = Aasist(ModelConfig(), 16), []
    for module in head.modules():
        if isinstance(module, torch.nn.Dropout):
            module.register_forward_hook(lambda module, *_: rates.append(module.p))
    head.embed(head.pool([torch.randn(2, 12, 16)]))
    graph, stack = [0.2, 0.3], [0.2, 0.3, 0.3, 0.2, 0.2, 0.2, 0.2]
    assert rates == [*graph, *graph, *stack, *stack, 0.5]


# Embedding fusion


def test_embedding_fusion():
    def plain(weights, trials):
        values = trials / trials.square().mean(1, keepdim=True).sqrt()
        for layer, width in enumerate([256, 128, 64]):
            values = F.leaky_relu(weights.linear(f"embed.{layer}.0", values), 0.3)
            assert values.shape[1] == width
        return values

    trials = torch.cat([F.normalize(torch.randn(4, size)) for size in (8, 8, 5)], dim=1)
    assert_head_is(plain, EmbeddingFusion(ModelConfig(), 21), trials)
