"""Tries a user's own head and spoof loss before training, for mistakes that would show only in the scores."""

import copy

import torch

from sasvkit.base.errors import SasvkitError
from sasvkit.branches.probes import probes_agree
from sasvkit.models.losses import Objective, OwnLoss
from sasvkit.models.network import BranchNetwork
from sasvkit.models.probing import probe_embeddings


def _check_head(network: BranchNetwork) -> None:
    if not probes_agree(probe_embeddings(network), probe_embeddings(network)):
        raise SasvkitError(
            f"{network.config.model.head} gives NaN, or other values each time, in eval mode; "
            "make random choices only if `self.training` is set."
        )


def _check_spoof_loss(loss: OwnLoss, size: int) -> None:
    embeddings = torch.randn(4, size, requires_grad=True)
    logits = torch.randn(4, 2, requires_grad=True)
    losses = copy.deepcopy(loss)(embeddings, logits, torch.tensor([0, 1, 0, 1]))  # a copy, as it may keep statistics
    if not losses.requires_grad or torch.autograd.grad(losses.sum(), logits, allow_unused=True)[0] is None:
        raise SasvkitError(
            f"{loss.name} does not depend on the logits, which give the branch's scores; add a term that does."
        )


def check_own_classes(network: BranchNetwork, objective: Objective) -> None:
    """Both must still be on the CPU."""
    if "head" in network.config.own_classes():
        _check_head(network)
    if isinstance(objective.spoof_loss, OwnLoss):
        _check_spoof_loss(objective.spoof_loss, network.head.size)
