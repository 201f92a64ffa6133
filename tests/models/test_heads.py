import math
from pathlib import Path

import pytest
import torch

from sasvkit.base.config_file import load_config
from sasvkit.base.records import BackboneInfo
from sasvkit.models.heads import dsu
from sasvkit.models.layer_fusion import CrossLayerAttention, WeightedSum
from sasvkit.models.linear import linear
from sasvkit.models.losses import ArcFace
from sasvkit.models.network import BranchNetwork
from tests.support import ROOT

FULL_SIZE = BackboneInfo(source="", revision=None, width=1024, waveform=False, fingerprints=[""] * 25)


def size(recipe, task, *settings):
    config = load_config(task, Path(recipe), settings)
    return sum(BranchNetwork(config, FULL_SIZE if config.model.backbone else None).parameter_counts().values())


def test_use_has_the_specified_parameter_counts():
    head = 262_400 + 1_032 + 262_912 + 66_688 + 132_097
    assert size("use.yaml", "asv") == 565_248 + 48 + head
    assert size("use.yaml", "cm") == 565_248 + 4_198_400 + head + 514
    assert size("no-refiner.yaml", "asv") == size("use.yaml", "asv") - 66_688
    assert size("no-prompts.yaml", "cm") == size("use.yaml", "cm") - 565_248
    assert size("no-wavelet-prompts.yaml", "cm") == size("use.yaml", "cm")
    assert size("no-cross-layer-attention.yaml", "cm") == size("use.yaml", "asv") + 514
    assert size("last-layer.yaml", "cm") == size("use.yaml", "cm") - 4_198_400


def test_the_defaults_are_the_published_recipe():
    for task in ("asv", "cm"):
        assert load_config(task) == load_config(task, ROOT / "recipes" / "use.yaml")


@pytest.mark.parametrize(
    ("recipe", "task", "settings", "published"),
    [
        ("ecapa-aasist.yaml", "asv", [], 14.7e6),
        ("ecapa-aasist.yaml", "asv", ["model.channels=512"], 6.2e6),
        ("ecapa-aasist.yaml", "cm", [], 297e3),
        ("ska-tdnn.yaml", "sasv", [], 30e6),
    ],
)
def test_baselines_have_their_published_size(recipe, task, settings, published):
    assert size(recipe, task, *settings) == pytest.approx(published, rel=0.03)


def test_cross_layer_attention_is_multi_head_attention_then_a_mean():
    fusion, plain = CrossLayerAttention(5, 16, 4).eval(), torch.nn.MultiheadAttention(16, 4, batch_first=True)
    plain.in_proj_weight.data = torch.cat([fusion.query_key.weight, fusion.value.weight])
    plain.in_proj_bias.data = torch.cat([fusion.query_key.bias, fusion.value.bias])
    plain.out_proj.load_state_dict(fusion.out.state_dict())
    layers = torch.randn(5, 2, 7, 16)
    frames = layers.permute(1, 2, 0, 3).flatten(0, 1)
    torch.testing.assert_close(fusion(layers)[0], plain(frames, frames, frames)[0].mean(1).view(2, 7, 16))


def test_weighted_sum_is_equation_7():
    fusion, layers = WeightedSum(5, 2), torch.randn(5, 2, 7, 16)
    torch.nn.init.normal_(fusion.logits)
    expected = torch.einsum("ls,lbtd->sbtd", fusion.logits.softmax(0), layers)
    torch.testing.assert_close(torch.stack(fusion(iter(layers))), expected)


def test_arcface_is_equation_8_and_ignores_unknown_speakers():
    torch.manual_seed(0)
    loss, embeddings = ArcFace(8, 3, 0.3, 30), torch.randn(2, 8)
    cosines = torch.cosine_similarity(embeddings[:1], loss.prototypes).tolist()
    own = math.exp(30 * math.cos(math.acos(cosines[1]) + 0.3))
    expected = -math.log(own / (own + math.exp(30 * cosines[0]) + math.exp(30 * cosines[2])))
    assert loss(embeddings, torch.tensor([1, -1])).item() == pytest.approx(expected, rel=1e-4)


def test_dsu_changes_only_the_mean_and_deviation():
    frames = torch.randn(4, 50, 6) * torch.rand(4, 1, 6).add(2) + torch.randn(4, 1, 6)
    shifted = dsu(frames)
    standard = [(it - it.mean(1, keepdim=True)) / it.std(1, keepdim=True) for it in (frames, shifted)]
    torch.testing.assert_close(*standard, atol=1e-4, rtol=0)
    assert (shifted.mean(1) - frames.mean(1)).abs().mean() > 0.1


def test_fast_linear_has_torch_values_and_gradients():
    inputs = [torch.randn(*shape, requires_grad=True) for shape in ((3, 5, 8), (4, 8), (4,))]
    found, expected = linear(*inputs, swish=True), torch.nn.functional.silu(torch.nn.functional.linear(*inputs))
    gradients = [torch.autograd.grad(output.square().sum(), inputs) for output in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        torch.testing.assert_close(linear(*inputs, swish=True), expected)
