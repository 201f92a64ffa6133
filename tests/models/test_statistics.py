import numpy as np
import pytest
import torch

from sasvkit.base.config_file import load_config
from sasvkit.base.records import BackboneInfo
from sasvkit.models.network import BranchNetwork


@pytest.mark.parametrize(("count", "used"), [(2, 2), (9, 3)])
def test_the_head_is_linear_in_the_last_layers_means_and_deviations(count, used):
    settings = ["model.head=statistics", "model.layer_fusion=concatenate", f"model.concatenated_layers={count}"]
    backbone = BackboneInfo(source="", revision=None, width=6, waveform=False, fingerprints=list("abcd"))
    network = BranchNetwork(load_config("cm", None, settings), backbone).eval()
    norm, _, linear = network.head.embed
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    layers = torch.randn(3, 4, 10, 6)

    frames = np.concatenate(layers.numpy()[-used:], axis=-1)
    statistics = np.concatenate([frames.mean(axis=1), frames.std(axis=1)], axis=1)
    standardised = (statistics - norm.running_mean.numpy()) / np.sqrt(norm.running_var.numpy())
    expected = standardised @ linear.weight.detach().numpy().T + linear.bias.detach().numpy()
    np.testing.assert_allclose(network(layers)[0].detach(), expected, atol=1e-4)
