import pytest
import torch
from torch.nn import functional as F

from sasvkit.base.config import ModelConfig
from sasvkit.models.mhfa import Mhfa
from tests.models.support import Weights, scrambled


def plain_mhfa(weights, key_stream, value_stream, refiner, training):
    """The table of heads in docs/model.md, line by line."""

    def dropout(values):
        return F.dropout(values, 0.1, training)

    keys = dropout(weights.linear("keys.0", key_stream))
    values = dropout(weights.linear("values.0", value_stream))
    means = []
    for logits in weights.linear("attention", keys).unbind(2):
        attention = logits.exp() / logits.exp().sum(1, keepdim=True)
        means.append((attention[..., None] * values).sum(1))

    embed = weights.at("embed")
    vectors = dropout(embed.layer_norm("1", embed.linear("0", torch.cat(means, dim=1))))
    if refiner:
        bottleneck = embed.at("3.bottleneck")
        narrow = bottleneck.batch_norm("1", bottleneck.linear("0", vectors), training).relu()
        vectors = embed.layer_norm("3.norm", vectors + bottleneck.linear("4", dropout(narrow)))
    hidden = F.prelu(embed.batch_norm("5", embed.linear("4", vectors), training), embed["6.weight"])
    return embed.linear("8", dropout(hidden))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("streams", "refiner"), [(2, True), (1, False)])
def test_the_head_is_the_documented_one(streams, refiner, training):
    config = ModelConfig(compression=6, pooling_heads=3, embedding=10, refiner_width=5, refiner=refiner)
    head = scrambled(Mhfa(config, width=12)).train(training)
    inputs = list(torch.randn(streams, 4, 9, 12))
    torch.manual_seed(1)  # the same dropout masks for both
    expected = plain_mhfa(Weights(head.state_dict()), inputs[0], inputs[-1], refiner, training)
    torch.manual_seed(1)
    torch.testing.assert_close(head.embed(head.pool(inputs)), expected)
