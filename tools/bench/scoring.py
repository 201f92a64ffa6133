"""Scoring with both branches in a running Python process."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from sasvkit.branches.networks import load_embedders
from sasvkit.branches.options import ModelOptions
from sasvkit.models.linear import linear
from tools.bench.measure import print_heading, print_row, time_in_turn
from tools.bench.stock import WINDOW
from tools.bench.subject import Subject, clips

# Clips → a row for each of their windows: the unit ASV embedding, then the CM score.
Scorer = Callable[[list[np.ndarray]], np.ndarray]
EXACT = "stock fp32"
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def sasvkit_scorer(subject: Subject, precision: str, compile: bool | None = None) -> Scorer:
    options = ModelOptions(subject.device, precision, compile)
    [embedder] = load_embedders(subject.experiment.branches(), [], options)

    def score(audio: list[np.ndarray]) -> np.ndarray:
        outputs = embedder(audio, ["asv", "cm"])
        return np.column_stack([outputs["asv"].embeddings, outputs["cm"].scores])

    return score


def matrix_rate(subject: Subject, precision: str) -> float:
    """The machine's FLOP/s on a feed-forward block's product, by the faster of sasvkit's kernel and torch's."""
    count, products = (32_768, 40) if subject.on_gpu else (2048, 4)
    rows = torch.randn(count, 1024, device=subject.device, dtype=DTYPES[precision])
    weight = torch.randn(4096, 1024, device=subject.device, dtype=DTYPES[precision])

    @torch.no_grad()
    def multiply(kernel: Callable) -> float:
        for _ in range(products):
            result = kernel(rows, weight)
        return result[0, 0].item()  # waits for a GPU

    seconds = time_in_turn({"sasvkit": partial(multiply, linear), "torch": partial(multiply, F.linear)}, repeats=5)
    return products * 2 * count * weight.numel() / min(seconds.values())


def operations_per_window(subject: Subject) -> float:
    """The FLOP of both branches' matrix products. They are counted in bf16, where torch knows every operator."""
    score = sasvkit_scorer(subject, "bf16", compile=False)
    with FlopCounterMode(display=False) as counter:
        score(clips(1, WINDOW))
    return counter.get_total_flops()


def print_differences(scorers: dict[str, Scorer], precisions: tuple[str, ...]) -> None:
    outputs = {name: score(clips(1, WINDOW))[0] for name, score in scorers.items()}  # this also warms them all up
    print_heading(f"Largest difference from {EXACT}", "Precision", "ASV embedding", "CM score")
    for precision in precisions:
        differences = np.abs(outputs[precision] - outputs[EXACT])
        print_row(precision, float(differences[:-1].max()), float(differences[-1]))


def run(subject: Subject, repeats: int) -> None:
    subject.export_int8()
    operations = operations_per_window(subject)
    rates = {precision: matrix_rate(subject, precision) for precision in DTYPES}
    described_rates = [f"{precision}: {rate / 1e9:.0f} GFLOP/s" for precision, rate in rates.items()]
    print(f"{operations / 1e9:.0f} GFLOP a window;", *described_rates)

    scorers: dict[str, Scorer] = {}
    for precision in subject.stock_precisions:
        scorers[f"stock {precision}"] = subject.stock(precision).score
    for precision in subject.precisions:
        scorers[precision] = sasvkit_scorer(subject, precision)
    print_differences(scorers, subject.precisions)

    many = 1040 if subject.on_gpu else 4
    cases = [  # a title, the clips, and their number of windows
        ("1 s", clips(1, 16_000), 1),
        ("4 s", clips(1, WINDOW), 1),
        (f"{many} x 4 s", clips(many, WINDOW), many),
        ("60 s", clips(1, 960_000), 15),
    ]
    columns = ("Audio", "System", "Seconds", f"Times {subject.baseline}", "Of the matrix rate")
    print_heading("Both branches through Python", *columns)
    for title, audio, windows in cases:
        work = {name: partial(score, audio) for name, score in scorers.items()}
        if subject.on_gpu and windows == many:  # as `score` does for a large set
            work["bf16, compiled"] = partial(sasvkit_scorer(subject, "bf16", compile=True), audio)
            del work[EXACT], work["fp32"]
        if subject.on_gpu:
            time_in_turn({name: run for name, run in work.items() if name in rates or "compiled" in name}, repeats=2)
        is_slow = len(audio[0]) > WINDOW and not subject.on_gpu
        times = time_in_turn(work, 1 if is_slow else repeats)
        for name, seconds in times.items():
            rate = rates.get(name.partition(",")[0])
            share = f"{operations * windows / seconds / rate:.0%}" if rate else ""
            print_row(title, name, seconds, times[subject.baseline] / seconds, share)
