"""sasvkit and stock transformers in turn, on the paper's system. Prints Markdown tables."""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch.utils.flop_counter import FlopCounterMode

from sasvkit.branches.trained_loading import load_branch, load_embedders
from sasvkit.models.linear import linear
from sasvkit.models.loading import load_backbone
from sasvkit.models.losses import ArcFace, Objective
from sasvkit.models.runtime import Runtime
from sasvkit.training.audio_phases import prompted_layers
from sasvkit.training.loop import Learner
from tools.bench.measure import SASVKIT, heading, in_turn, process, show
from tools.bench.stock import WINDOW, Stock
from tools.bench.subject import clips, random_backbone, untrained_experiment

PARTS = ("scoring", "training", "commands")


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options, self.folder = options, folder
        self.runtime = Runtime.choose(options.device, compile="auto")
        self.on_gpu, self.device = self.runtime.on_gpu, str(self.runtime.device)
        self.backbone = options.backbone or random_backbone(folder / "backbone", options.layers)
        self.experiment = untrained_experiment(folder / "exp", self.backbone)
        self.stock_precisions = ("fp32", "bf16") if self.on_gpu else ("fp32",)
        self.precisions = ("bf16", "fp32") if self.on_gpu else ("fp32", "bf16", "int8")
        if "int8" in self.precisions:
            process([*SASVKIT, "export"], folder)

    def stock(self, precision: str) -> Stock:
        return Stock(self.backbone, self.experiment.root, self.device, precision)

    def matrix_rate(self, precision: str) -> float:
        """The machine's FLOP/s on a feed-forward block's product, by the faster of torch's kernels."""
        dtype, count = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision], 32_768 if self.on_gpu else 2048
        rows, weight = (torch.randn(size, 1024, device=self.device, dtype=dtype) for size in (count, 4096))

        def products(kernel: Callable) -> float:
            with torch.no_grad():
                return [kernel(rows, weight) for _ in range(4)][-1][0, 0].item()

        kernels = {kernel.__module__: partial(products, kernel) for kernel in (linear, torch.nn.functional.linear)}
        return 4 * 2 * count * 1024 * 4096 / min(in_turn(kernels, 5).values())

    def operations(self) -> float:
        """The FLOP in sasvkit's matrix products for one window and both branches."""
        [embedder] = load_embedders(self.experiment.branches(), Runtime(self.runtime.device, "bf16"))
        with FlopCounterMode(display=False) as counter:
            embedder(clips(1, WINDOW))
        return counter.get_total_flops()

    def scoring(self) -> None:
        many, operations = 256 if self.on_gpu else 4, self.operations()
        rates = {name: self.matrix_rate(name) for name in ("fp32", "bf16")}
        print(f"{operations / 1e9:.0f} GFLOP a window;", *(f"{n}: {r / 1e9:.0f} GFLOP/s" for n, r in rates.items()))
        stock = {f"stock {name}": self.stock(name) for name in self.stock_precisions}
        ours = {
            name: load_embedders(self.experiment.branches(), Runtime.choose(self.device, name, "auto"))[0]
            for name in self.precisions
        }
        contenders = {name: partial(it.score, batch_size=64 if self.on_gpu else 4) for name, it in stock.items()} | ours
        found = {name: work(clips(1, WINDOW)) for name, work in contenders.items()}
        heading("Largest difference from stock fp32", "Precision", "ASV embedding", "CM score")
        for name in ours:
            errors = np.abs(np.append(found[name]["asv"].embeddings, found[name]["cm"].scores) - found["stock fp32"][0])
            show(name, float(errors[:-1].max()), float(errors[-1]))
        heading("Both branches through Python", "Audio", "System", "Seconds", "Times stock fp32", "Of the matrix rate")
        cases = [("1 s", 1, 16_000, 1), ("4 s", 1, WINDOW, 1), (f"{many} x 4 s", many, WINDOW, many)]
        for title, count, samples, windows in [*cases, ("60 s", 1, 960_000, 15)]:
            work = {name: partial(contender, clips(count, samples)) for name, contender in contenders.items()}
            if self.on_gpu:
                in_turn(work, 2)  # compilation
            times = in_turn(work, 1 if samples > WINDOW and not self.on_gpu else self.options.repeats)
            for name, seconds in times.items():
                share = f"{operations * windows / seconds / rates[name]:.0%}" if name in rates else ""
                show(title, name, seconds, times["stock fp32"] / seconds, share)

    def _steps(self, task: str, audio: list[np.ndarray]) -> dict[str, tuple[torch.nn.Module, Callable]]:
        """Each contender's trained module, and its loss on `audio`."""
        labels = torch.arange(len(audio), device=self.device) % 2
        objective = Objective(ArcFace(256, 1160, 0.3, 30) if task == "asv" else None, (10, 1)).to(self.device)
        backbone, steps = load_backbone(self.backbone, None, None, self.runtime), {}

        def stock_loss(stock: Stock) -> torch.Tensor:
            with stock.autocast:
                return objective(*stock.branches[task](stock.backbone, stock.features(audio)), labels, labels)

        def our_loss(learner: Learner) -> torch.Tensor:
            batch = learner.branch.windowing.batch([next(learner.branch.windowing.cover(clip)) for clip in audio])
            return learner(partial(prompted_layers, learner.branch, backbone, self.runtime, batch), labels, labels)

        for name in self.stock_precisions:
            stock = self.stock(name)
            steps[f"stock {name}"] = stock.branches[task], partial(stock_loss, stock)
        for name, checkpointing in {self.runtime.precision: False, "with checkpointing": True}.items():
            branch = load_branch(self.experiment.branch(task))
            branch.config.runtime.gradient_checkpointing = checkpointing
            learner = Learner(branch, objective, self.runtime).to(self.device)
            steps[name] = learner, partial(our_loss, learner)
        return steps

    def _activations(self, loss: Callable[[], torch.Tensor]) -> float:
        """The GB that the forward pass leaves allocated for the backward pass."""
        if self.on_gpu:
            before, kept = torch.cuda.memory_allocated(), loss()
            return (torch.cuda.memory_allocated() - before) / 1e9
        with torch.profiler.profile(profile_memory=True) as profile:
            kept = loss()
        del kept
        return sum(event.self_cpu_memory_usage for event in profile.events()) / 1e9

    def training(self) -> None:
        def step(optimiser: torch.optim.Optimizer, loss: Callable[[], torch.Tensor]) -> float:
            optimiser.zero_grad()
            (value := loss()).backward()
            optimiser.step()
            return value.item()

        audio = clips(16 if self.on_gpu else 2, WINDOW)
        heading(
            f"A training step on {len(audio)} clips",
            "Branch",
            "System",
            "Seconds",
            "Times stock fp32",
            "Activations, GB",
        )
        for task in ("asv", "cm"):
            steps = self._steps(task, audio)
            work = {
                name: partial(step, torch.optim.AdamW(module.train().parameters(), 1e-4, fused=True), loss)
                for name, (module, loss) in steps.items()
            }
            if self.on_gpu:
                in_turn(work, 2)  # compilation
            memory = {name: self._activations(loss) for name, (_, loss) in steps.items()}
            times = in_turn(work, self.options.repeats)
            for name, seconds in times.items():
                show(task, name, seconds, times["stock fp32"] / seconds, memory[name])

    def commands(self) -> None:
        heading("Both branches, whole processes", "Audio", "System", "Seconds", "Times stock", "Peak memory, GB")
        for count in (1, 2048 if self.on_gpu else 8):
            files = [f"{number}.wav" for number in range(count)]
            for name, clip in zip(files, clips(count, WINDOW)):
                soundfile.write(self.folder / name, clip, 16_000)
            (self.folder / "trials").write_text("".join(f"{files[0]} {name}\n" for name in files))
            commands = {"stock": [sys.executable, "-m", "tools.bench.stock", self.backbone, "exp", *files]}
            for name in set(self.precisions) - {"fp32" if self.on_gpu else "bf16"}:
                commands[name] = [*SASVKIT, "score", "trials", "--precision", name]
            runs: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
            for _ in range(self.options.repeats if count == 1 else 1):
                for name, command in commands.items():
                    for stored in self.experiment.root.glob("*/trials"):
                        shutil.rmtree(stored)
                    runs[name].append(process(command, self.folder))
            medians = {name: list(map(statistics.median, zip(*taken))) for name, taken in runs.items()}
            for name, (seconds, memory) in medians.items():
                show(f"{count} x 4 s", name, seconds, medians["stock"][0] / seconds, memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--backbone", help="a folder or hub id; unset, random weights, which need no download")
    parser.add_argument("--layers", type=int, default=24, help="of the random backbone")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the backbone and its export for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, (options.folder or Path(scratch)).resolve())
        for part in options.parts:
            getattr(bench, part)()


main()
