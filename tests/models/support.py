"""What the tests of the models share."""

import torch
import transformers
from torch.nn import functional as F

from sasvkit.base.config_file import load_config
from sasvkit.models.backbone import UnpromptedPass
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import CPU


def build(source, *settings, task="asv", runtime=CPU):
    """A seeded network, and the backbone at `source`."""
    config = load_config(task, None, settings)
    backbone = load_backbone(str(source), None, config.model.layers, runtime)
    torch.manual_seed(0)
    return BranchNetwork(config, backbone.info).eval(), backbone


def layer_outputs(network, backbone, features, save_memory=False):
    prompts = network.prepare_prompts(backbone)
    return list(network.layer_outputs(UnpromptedPass(backbone, features), prompts, save_memory))


def stock_outputs(source, prompts, features, shared_layers=0):
    """The oracle: transformers' layers on [prompts; audio], with the prompts' rows dropped after each."""
    model = transformers.Wav2Vec2BertModel.from_pretrained(source).eval().requires_grad_(False)
    rows, _ = model.feature_projection(features.reshape(len(features), -1, 160))
    outputs = []
    for index, layer in enumerate(model.encoder.layers):
        if index < shared_layers:
            rows = layer(rows)
        else:
            own = prompts[index - shared_layers]
            rows = layer(torch.cat([own.expand(len(rows), -1, -1), rows], dim=1))[:, len(own) :]
        outputs.append(rows)
    return outputs


def relative_error(found, expected):
    assert found.shape == expected.shape
    return float((found - expected).detach().norm() / expected.detach().norm())


@torch.no_grad()
def scrambled(module):
    """The module in eval mode, with its norms and running statistics moved off the values that do nothing."""
    for name, tensor in module.state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 1.5)
        elif tensor.is_floating_point() and tensor.ndim == 1:
            tensor += 0.2 * torch.randn_like(tensor)
    return module.eval()


class Weights:
    """A module's stored tensors, for oracles that use none of its code. `weights.at("a.0")` narrows the names."""

    def __init__(self, tensors, prefix=""):
        self.tensors = tensors
        self.prefix = prefix

    def at(self, name):
        return Weights(self.tensors, f"{self.prefix}{name}.")

    def __getitem__(self, name):
        return self.tensors[self.prefix + name]

    def _weight_and_bias(self, name):
        return self[f"{name}.weight"], self.tensors.get(f"{self.prefix}{name}.bias")

    def linear(self, name, values):
        return F.linear(values, *self._weight_and_bias(name))

    def convolve(self, name, values, **options):
        convolution = F.conv1d if values.ndim == 3 else F.conv2d
        return convolution(values, *self._weight_and_bias(name), **options)

    def layer_norm(self, name, values):
        return F.layer_norm(values, values.shape[-1:], *self._weight_and_bias(name))

    def batch_norm(self, name, values, training=False):
        running = (None, None) if training else (self[f"{name}.running_mean"], self[f"{name}.running_var"])
        return F.batch_norm(values, *running, *self._weight_and_bias(name), training=training)
