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
        """It freezes the prompts if the phase does not train them."""
        self.ramp = phase.ramp
        self.final_lr = config.final_lr
        prompts = list(learner.branch.prompts.parameters()) if learner.branch.prompts else []
        for prompt in prompts:
            prompt.requires_grad_(phase.prompt_lr is not None)
        others = [weight for weight in learner.parameters() if not any(weight is prompt for prompt in prompts)]
        groups = [{"params": others, "peak_lr": phase.lr}]
        if prompts and phase.prompt_lr is not None:
            groups.append({"params": prompts, "peak_lr": phase.prompt_lr})
        self.adamw = torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)

    def step(self, done: float) -> None:
        """Apply the gradients, at the learning rate for the share `done` of the phase."""
        for group in self.adamw.param_groups:
            group["lr"] = group["peak_lr"] * schedule(done, self.ramp, self.final_lr)
        self.adamw.step()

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
