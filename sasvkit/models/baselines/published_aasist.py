"""Loads the weights that AASIST's authors publish (AASIST.pth) into our AASIST."""

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor, nn

from sasvkit.base.config import ModelConfig
from sasvkit.base.errors import SasvkitError
from sasvkit.models.baselines.aasist import Aasist, ResidualBlock

SPOOF, BONAFIDE = 0, 1  # the order of the authors' logits
BLOCKS = 6
_GRAPHS = {"S": "spectral", "T": "temporal"}
_ATTENTION_PARTS = {"att_proj": "edges.0", "proj_with_att": "neighbours", "proj_without_att": "own"}
_BLOCK_PARTS = {"conv1": "body.1", "bn2": "body.2", "conv2": "body.4", "conv_downsample": "shortcut"}


class PublishedAasist(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.head = Aasist(ModelConfig(backbone=None), width=1)
        self.classifier = nn.Linear(self.head.size, 2)
        for block in self.head.modules():
            if isinstance(block, ResidualBlock):
                # The authors' blocks compute a first BatchNorm and SELU, but then convolve the block's input.
                block.body[0] = nn.Identity()

    def forward(self, samples: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 64600) → the embeddings (B, 160), and the bona fide logit less the spoof logit (B,)."""
        embeddings = self.head.pool([samples])
        logits = self.classifier(embeddings)
        return embeddings, logits[:, BONAFIDE] - logits[:, SPOOF]


def _module_names() -> dict[str, str]:
    """Our name for each of the authors' modules."""
    names = {"first_bn": "head.encoder.1", "out_layer": "classifier"}
    for block in range(BLOCKS):
        for theirs, ours in _BLOCK_PARTS.items():
            names[f"encoder.{block}.0.{theirs}"] = f"head.encoder.{block + 3}.{ours}"
    for letter, graph in _GRAPHS.items():
        names[f"pool_{letter}.proj"] = f"head.{graph}.pool.score.1"
        for theirs, ours in (_ATTENTION_PARTS | {"bn": "norm"}).items():
            names[f"GAT_layer_{letter}.{theirs}"] = f"head.{graph}.attend.{ours}"
        for stack in range(2):
            names[f"pool_h{letter}{stack + 1}.proj"] = f"head.stacks.{stack}.pool_{graph}.score.1"
    for their_layer, our_layer in _heterogeneous_layers().items():
        names[f"{their_layer}.proj_type1"] = f"{our_layer}.temporal"
        names[f"{their_layer}.proj_type2"] = f"{our_layer}.spectral"
        names[f"{their_layer}.bn"] = f"{our_layer}.nodes.norm"
        for theirs, ours in _ATTENTION_PARTS.items():
            names[f"{their_layer}.{theirs}"] = f"{our_layer}.nodes.{ours}"
            names[f"{their_layer}.{theirs}M"] = f"{our_layer}.stack.{ours}"
    return names


def _heterogeneous_layers() -> dict[str, str]:
    return {
        f"HtrgGAT_layer_ST{stack + 1}{number}": f"head.stacks.{stack}.{layer}"
        for stack in range(2)
        for number, layer in enumerate(("first", "second"), 1)
    }


def _translate(published: dict[str, Tensor]) -> dict[str, Tensor]:
    modules = _module_names()
    state = {
        "head.band_positions": published["pos_S"][0],
        "head.stacks.0.node": published["master1"],
        "head.stacks.1.node": published["master2"],
    }
    for name, tensor in published.items():
        module, _, leaf = name.rpartition(".")
        if module in modules:
            state[f"{modules[module]}.{leaf}"] = tensor
    # The authors keep each vector that scores edges as a column; ours are the rows of one linear layer.
    for letter, graph in _GRAPHS.items():
        state[f"head.{graph}.attend.edges.2.weight"] = published[f"GAT_layer_{letter}.att_weight"].T
    for theirs, ours in _heterogeneous_layers().items():
        columns = [published[f"{theirs}.att_weight{kind}"] for kind in ("11", "12", "22")]
        state[f"{ours}.nodes.edges.2.weight"] = torch.cat(columns, dim=1).T
        state[f"{ours}.stack.edges.2.weight"] = published[f"{theirs}.att_weightM"].T
    return state


def load_published_aasist(path: Path) -> PublishedAasist:
    with torch.random.fork_rng(devices=[]):  # building it draws random weights, and the caller's seed is not ours
        network = PublishedAasist()
    try:
        published = torch.load(path, map_location="cpu", weights_only=True)
        # Training on several GPUs puts a prefix before every name.
        published = {re.sub(r"^module\.", "", name): tensor for name, tensor in published.items()}
        network.load_state_dict(_translate(published))
    except (
        pickle.UnpicklingError,
        EOFError,
        RuntimeError,
        KeyError,
        AttributeError,
        TypeError,
        IndexError,
        ValueError,
    ):
        raise SasvkitError(
            f"{path} is damaged, or is not AASIST.pth as github.com/clovaai/aasist publishes it. For any other torch "
            "model, write a function that runs it and give --model module:function."
        ) from None
    return network.eval()
