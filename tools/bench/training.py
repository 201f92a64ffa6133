"""One training step of each branch: its time, and the memory that its activations take."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from sasvkit.base.parallel import WHOLE
from sasvkit.branches.networks import load_network
from sasvkit.models.backbone import Backbone
from sasvkit.models.front_end import batch_windows
from sasvkit.models.loading import load_backbone
from sasvkit.models.losses import ArcFace, Objective
from sasvkit.training.learner import Learner
from sasvkit.training.prompted_layers import prompted_layers
from sasvkit.training.ranks import Ranks
from tools.bench.measure import print_heading, print_row, time_in_turn
from tools.bench.stock import WINDOW
from tools.bench.subject import Subject, clips


class Contender:
    """A module to train, and the function that computes its loss."""

    def __init__(self, module: nn.Module, loss: Callable[[], Tensor]) -> None:
        self.loss = loss
        self.optimiser = torch.optim.AdamW(module.train().parameters(), lr=1e-4, fused=True)

    def step(self) -> float:
        self.optimiser.zero_grad()
        loss = self.loss()
        loss.backward()
        self.optimiser.step()
        return loss.item()  # waits for a GPU

    def activation_gigabytes(self, on_gpu: bool) -> float:
        """What the forward pass leaves allocated for the backward pass."""
        if on_gpu:
            before = torch.cuda.memory_allocated()
            loss = self.loss()
            allocated = torch.cuda.memory_allocated() - before
        else:
            with torch.profiler.profile(profile_memory=True) as profile:
                loss = self.loss()
            allocated = sum(event.self_cpu_memory_usage for event in profile.events())
        del loss  # until here, it kept the activations alive
        return allocated / 1e9


class Step:
    """The task, the audio and the labels that all contenders share."""

    def __init__(self, subject: Subject, task: str, audio: list[np.ndarray]) -> None:
        self.subject = subject
        self.task = task
        self.audio = audio
        self.labels = torch.arange(len(audio), device=subject.device) % 2  # as speakers and as classes
        speaker_loss = ArcFace(size=256, speakers=1160, margin=0.3, scale=30) if task == "asv" else None
        self.objective = Objective(speaker_loss, class_weights=(10, 1)).to(subject.device)

    def stock(self, precision: str) -> Contender:
        stock = self.subject.stock(precision)
        branch = stock.branches[self.task]

        def loss() -> Tensor:
            with stock.autocast:
                embeddings, logits = branch(stock.backbone, stock.features(self.audio))
                return self.objective(embeddings, logits, self.labels, self.labels)

        return Contender(branch, loss)

    def sasvkit(self, backbone: Backbone, checkpointing: bool) -> Contender:
        runtime = self.subject.runtime
        network = load_network(self.subject.experiment.branch(self.task))
        network.config.runtime.gradient_checkpointing = checkpointing
        network.config.training.batch_size = len(self.audio)
        learner = Learner(network, self.objective, runtime, Ranks(WHOLE, runtime.device)).to(runtime.device)
        layers = prompted_layers(network, backbone, runtime)

        def loss() -> Tensor:
            windows = [network.windowing.cover(clip)[0].values for clip in self.audio]
            batch = batch_windows(network.windowing, windows)
            return learner(partial(layers, batch), self.labels, self.labels)

        return Contender(learner, loss)


def run(subject: Subject, repeats: int) -> None:
    for count in (16, 4) if subject.on_gpu else (2,):  # the paper's batch, and one GPU's share of it among four
        torch.compiler.reset()  # a run has one batch size, so nothing is compiled for any size
        compare(subject, clips(count, WINDOW), repeats)


def compare(subject: Subject, audio: list[np.ndarray], repeats: int) -> None:
    backbone = load_backbone(subject.backbone, None, None, subject.runtime)
    columns = ("Branch", "System", "Seconds", f"Times {subject.baseline}", "Activations, GB")
    print_heading(f"A training step on {len(audio)} clips", *columns)
    for task in ("asv", "cm"):
        step = Step(subject, task, audio)
        contenders = {subject.baseline: step.stock(subject.runtime.precision)}
        contenders[subject.runtime.precision] = step.sasvkit(backbone, checkpointing=False)
        contenders["with checkpointing"] = step.sasvkit(backbone, checkpointing=True)
        work = {name: contender.step for name, contender in contenders.items()}
        if subject.on_gpu:
            time_in_turn(work, repeats=2)  # compilation
        memory = {name: contender.activation_gigabytes(subject.on_gpu) for name, contender in contenders.items()}
        if subject.runtime.cuda_graphs:  # its graph has set them aside already
            memory[subject.runtime.precision] = ""
        times = time_in_turn(work, repeats * (5 if subject.on_gpu else 1))
        for name, seconds in times.items():
            print_row(task, name, seconds, times[subject.baseline] / seconds, memory[name])
