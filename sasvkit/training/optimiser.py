"""AdamW with the learning-rate schedule of one phase."""

import math
from collections import defaultdict

import torch
from torch import Tensor

from sasvkit.base.config import TrainingConfig
from sasvkit.training.learner import Learner
from sasvkit.training.phase import Phase


def schedule(done: float, ramp: float, final: float) -> float:
    """The share of the peak learning rate when the share `done` of a phase is over.

    It rises in a line from `final` to 1 until `ramp`, and then falls along half a cosine back to `final`.
    """
    if done < ramp:
        height = done / ramp
    else:
        angle = math.pi * (done - ramp) / (1 - ramp)
        height = (1 + math.cos(angle)) / 2
    return final + (1 - final) * height


class Optimiser:
    def __init__(self, learner: Learner, phase: Phase, config: TrainingConfig) -> None:
        """It freezes the prompts and the tuned weights that the phase does not train."""
        self.ramp = phase.ramp
        self.final_lr = config.final_lr
        network = learner.branch
        prompts = list(network.prompts.parameters()) if network.prompts else []
        tuned = list(network.tuned.parameters()) if network.tuned else []
        set_apart = {id(weight) for weight in prompts + tuned}
        parts = {
            "head": ([weight for weight in learner.parameters() if id(weight) not in set_apart], phase.lr),
            "prompts": (prompts if phase.prompt_lr is not None else [], phase.prompt_lr),
            "backbone": (list(phase.backbone_weights), config.backbone_lr),
        }
        groups = [{"part": part, "params": weights, "peak_lr": lr} for part, (weights, lr) in parts.items() if weights]
        self.adamw = torch.optim.AdamW(groups, weight_decay=phase.weight_decay, fused=True)
        trained = {id(weight) for weights in self.parts.values() for weight in weights}
        for weight in prompts + tuned:
            weight.requires_grad_(id(weight) in trained)

    @property
    def parts(self) -> dict[str, list[Tensor]]:
        """The weights that are trained: the `head` with the loss, and perhaps the `prompts` and the `backbone`."""
        return {group["part"]: group["params"] for group in self.adamw.param_groups}

    def step(self, done: float) -> dict[str, float]:
        """Apply the gradients, at the learning rates for the share `done` of the phase. Return each part's rate."""
        for group in self.adamw.param_groups:
            group["lr"] = group["peak_lr"] * schedule(done, self.ramp, self.final_lr)
        self.adamw.step()
        return {group["part"]: group["lr"] for group in self.adamw.param_groups}

    def moments(self) -> dict[str, Tensor]:
        """AdamW's state, under names such as `3.exp_avg`, where 3 is the parameter's number."""
        moments = {}
        for number, state in self.adamw.state_dict()["state"].items():
            for name, value in state.items():
                moments[f"{number}.{name}"] = value
        return moments

    def restore(self, moments: dict[str, Tensor]) -> None:
        states: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, value in moments.items():
            number, _, name = key.partition(".")
            states[int(number)][name] = value
        self.adamw.load_state_dict({**self.adamw.state_dict(), "state": dict(states)})
