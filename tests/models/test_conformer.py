from functools import partial

import pytest
import torch

from sasvkit.models.fbank import log_mel, normalise
from sasvkit.models.runtime import Runtime
from tests.models.support import build, layer_outputs, relative_error, stock_outputs
from tests.support import voice


@pytest.mark.parametrize(("regular", "shared", "frames"), [(15, 0, 402), (40, 1, 120), (0, 0, 2)])
@pytest.mark.parametrize("save_memory", [False, True])
def test_outputs_and_prompt_gradients_match_stock_layers(backbone, regular, shared, frames, save_memory):
    network, encoder = build(backbone, f"model.prompts.regular={regular}", f"model.shared_layers={shared}")
    features = torch.randn(2, frames, 80)
    found = torch.stack(layer_outputs(network, encoder, features, save_memory))
    expected = torch.stack(stock_outputs(backbone, network.prompts(), features, shared))
    assert max(map(relative_error, found, expected)) < 1e-5

    direction = torch.randn_like(expected)
    prompts = list(network.prompts.parameters())
    gradients = [torch.autograd.grad(outputs, prompts, direction) for outputs in (found, expected)]
    assert max(map(relative_error, *gradients)) < 1e-4


def test_without_prompts_every_layer_is_the_stock_one(backbone):
    network, encoder = build(backbone, "model.prompts={regular: 0, wavelet: 0}")
    features = torch.randn(2, 200, 80)
    found = torch.stack(layer_outputs(network, encoder, features))
    assert relative_error(found, torch.stack(stock_outputs(backbone, None, features, shared_layers=3))) < 1e-5


@pytest.mark.slow
@torch.no_grad()
def test_real_weights_match_stock_in_all_24_layers():
    network, encoder = build("facebook/w2v-bert-2.0")
    features = normalise(log_mel(torch.tensor(voice(1, 1, samples=64_600))[None]))
    found = layer_outputs(network, encoder, features)
    expected = stock_outputs("facebook/w2v-bert-2.0", network.prompts(), features)
    assert len(found) == 24 and found[0].shape == (1, 201, 1024)
    assert max(map(relative_error, found, expected)) < 1e-4


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.05)])
@pytest.mark.slow
def test_layers_compile_without_graph_breaks(backbone, precision, tolerance, monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, fullgraph=True, backend="aot_eager"))
    monkeypatch.setenv("CXX", "sh")  # this backend needs no compiler
    torch.compiler.reset()
    features = torch.randn(2, 60, 80)
    outputs, gradients = [], []
    for compiled in (True, False):
        runtime = Runtime.choose("cpu", precision, compiled)
        network, encoder = build(backbone, runtime=runtime)
        with runtime.autocast():
            outputs.append(layer_outputs(network, encoder, features)[-1])
        gradients += torch.autograd.grad(outputs[-1][..., 0].sum(), network.prompts.regular)
    assert "Compiled" in outputs[0].grad_fn.name()
    assert relative_error(*outputs) < tolerance
    assert relative_error(*gradients) < tolerance


def test_far_keys_gradients_add_up_in_bf16(backbone):
    _, encoder = build(backbone)
    attention = encoder.layer(0).attention
    gradients = []
    for precision in ("bf16", "fp32"):
        query = torch.ones(1, 1, 600, 8, requires_grad=True)
        with Runtime.choose("cpu", precision).autocast():
            gradients += torch.autograd.grad(attention._position_bias(query).sum(), query)
    assert relative_error(*gradients) < 0.02
