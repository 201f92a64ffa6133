import pytest
import torch

from sasvkit.base.errors import SasvkitError
from sasvkit.models.layer_fusion import CrossLayerAttention, LastLayer, WeightedSum


@pytest.fixture
def layers():
    return 3 * torch.randn(5, 2, 7, 16)  # (N, B, T, D)


def torch_attention(fusion, layers):
    """The oracle: torch's multi-head attention among each frame's layers. It gives the outputs and the weights."""
    attention = torch.nn.MultiheadAttention(16, 4, batch_first=True)
    attention.in_proj_weight.data = torch.cat([fusion.query_key.weight, fusion.value.weight])
    attention.in_proj_bias.data = torch.cat([fusion.query_key.bias, fusion.value.bias])
    attention.out_proj.load_state_dict(fusion.out.state_dict())
    frames = layers.permute(1, 2, 0, 3).flatten(0, 1)
    return attention(frames, frames, frames)


def test_cross_layer_attention_is_equation_9(layers):
    fusion = CrossLayerAttention(5, 16, 4).eval()
    outputs, _ = torch_attention(fusion, layers)
    torch.testing.assert_close(fusion(layers), [outputs.mean(1).view(2, 7, 16)])


def test_the_reported_attention_is_a_running_mean_over_training(layers):
    fusion = CrossLayerAttention(5, 16, 4)
    fusion.eval()(layers)
    assert fusion.layer_weights() == {"attention": pytest.approx([0.2] * 5)}
    fusion.train()(layers)
    _, weights = torch_attention(fusion, layers)
    expected = 0.98 * 0.2 + 0.02 * weights.mean((0, 1))
    assert fusion.layer_weights() == {"attention": pytest.approx(expected.tolist())}


def test_the_heads_must_divide_the_width():
    with pytest.raises(SasvkitError, match="must divide"):
        CrossLayerAttention(5, 16, 3)


@pytest.mark.parametrize("names", [["values"], ["keys", "values"]])
def test_the_weighted_sum_is_equation_7(layers, names):
    fusion = WeightedSum(5, len(names))
    torch.testing.assert_close(fusion(layers)[0], layers.mean(0))
    torch.nn.init.normal_(fusion.logits)
    weights = fusion.logits.exp() / fusion.logits.exp().sum(0)
    torch.testing.assert_close(torch.stack(fusion(iter(layers))), torch.einsum("ns,nbtd->sbtd", weights, layers))
    assert fusion.layer_weights() == {name: pytest.approx(own) for name, own in zip(names, weights.T.tolist())}


def test_the_last_layer_is_the_last(layers):
    torch.testing.assert_close(LastLayer()(iter(layers)), [layers[4]])
