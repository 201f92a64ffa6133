"""A branch's own weights for the top stages of its backbone. The backbone that branches share is never written to."""

import copy
from collections.abc import Mapping
from itertools import chain

from torch import Tensor, nn

from sasvkit.base.errors import SasvkitError
from sasvkit.models.backbone import Backbone


def first_unfrozen_stage(unfreeze: int | str, depth: int) -> int | None:
    """The lowest stage that `training.unfreeze` trains, if any. Stage 0 is the input, and stage i + 1 is layer i."""
    if isinstance(unfreeze, str):
        return 0
    if unfreeze > depth:
        raise SasvkitError(f"training.unfreeze is {unfreeze}, but the backbone has {depth} layers; lower it.")
    return depth + 1 - unfreeze if unfreeze else None


class TunedWeights(nn.Module):
    """It only holds parameters, under the names that they have in the backbone."""

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            *path, attribute = name.split(".")
            holder: nn.Module = self
            for part in path:
                if not hasattr(holder, part):
                    holder.add_module(part, nn.Module())
                holder = holder.get_submodule(part)
            holder.register_parameter(attribute, nn.Parameter(tensor))

    @classmethod
    def copied_from(cls, backbone: Backbone, first_stage: int) -> TunedWeights:
        weights = backbone.stage_weights(first_stage)
        return cls({name: weight.detach().clone() for name, weight in weights.items()})

    def applied_to(self, backbone: Backbone) -> Backbone:
        """A backbone that computes with these very parameters, and shares all its others with `backbone`."""
        shared = {id(tensor): tensor for tensor in chain(backbone.parameters(), backbone.buffers())}
        own = {id(backbone.get_parameter(name)): weight for name, weight in self.named_parameters()}
        return copy.deepcopy(backbone, memo=shared | own)  # the memo says what stands for each tensor in the copy
