"""The report's figures."""

from collections.abc import Iterator, Sequence
from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtri

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET, TRIAL_LABELS
from sasvkit.branches.interface import Branch
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.measure import Scored
from sasvkit.stages.evaluate import Result

COLOURS = ("#0072b2", "#e69f00", "#cc79a7")  # told apart in the common kinds of colour blindness
DET_TICKS = (0.1, 1, 5, 20, 50, 80)
POINTS_A_CLASS = 1500
LINES = {"strict": "-", "adcf": "--", "bayes": ":"}


def _figure(panels: int = 1) -> Figure:
    return Figure(figsize=(5.2 * panels, 4), layout="constrained")


def _names(scored: Scored) -> Sequence[str]:
    return TRIAL_LABELS if scored.trials.enrol is not None else ("bona fide", "", "spoof")


def det(scored: Scored) -> Figure:
    figure, curve, names = _figure(), Curve.of(scored.scores, scored.labels), _names(scored)
    axes = figure.subplots(subplot_kw={"xlabel": "False accepts (%)", "ylabel": "Misses (%)"})
    for label in (NONTARGET, SPOOF):
        if curve.count(label) and curve.count(TARGET):
            rates = np.clip([curve.false_accepts(label), curve.misses(TARGET)], 1e-6, 1 - 1e-6)
            axes.plot(*ndtri(rates), color=COLOURS[label], label=f"{names[TARGET]} against {names[label]}")
            axes.legend(loc="upper right")
    ticks = [NormalDist().inv_cdf(tick / 100) for tick in DET_TICKS]
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{tick:g}" for tick in DET_TICKS])
    axes.set(xlim=(-3.5, 1.3), ylim=(-3.5, 1.3))
    axes.grid(alpha=0.3)
    return figure


def histogram(scored: Scored) -> Figure:
    figure, edges = _figure(), np.histogram_bin_edges(scored.scores.round(9), 60)
    axes = figure.subplots(subplot_kw={"xlabel": "Score", "ylabel": "Share of the class"})
    for label, name in enumerate(_names(scored)):
        if len(own := scored.scores[scored.labels == label]):
            shares = np.histogram(own.round(9), edges)[0] / len(own)
            axes.stairs(shares, edges, fill=True, alpha=0.55, color=COLOURS[label], label=name)
    axes.legend()
    return figure


def plane(result: Result, asv: np.ndarray, cm: np.ndarray) -> Figure:
    figure, rng = _figure(), np.random.default_rng(0)
    axes = figure.subplots(subplot_kw={"xlabel": "ASV score", "ylabel": "CM score"})
    for label in (NONTARGET, SPOOF, TARGET):
        rows = rng.permutation(np.flatnonzero(result.scored.labels == label))[:POINTS_A_CLASS]
        axes.scatter(asv[rows], cm[rows], s=6, alpha=0.5, linewidths=0, color=COLOURS[label], label=TRIAL_LABELS[label])
    if result.fusion:
        across, up = np.meshgrid(np.linspace(asv.min(), asv.max(), 200), np.linspace(cm.min(), cm.max(), 200))
        fused = result.fusion.apply(across.ravel(), up.ravel()).reshape(across.shape)
        for name, point in result.fusion.operating_points.items():
            if fused.min() < point["threshold"] < fused.max():
                axes.contour(
                    across, up, fused, [point["threshold"]], colors="black", linestyles=LINES[name], linewidths=1
                )
                axes.plot([], [], LINES[name], color="black", linewidth=1, label=f"{name} threshold")
    figure.legend(loc="outside upper center", ncols=3, markerscale=2, frameon=False, fontsize="small")
    return figure


def result_figures(result: Result) -> Iterator[tuple[str, Figure]]:
    scored = result.scored
    yield "DET curves", det(scored)
    yield "Scores", histogram(scored)
    if scored.asv is not None and scored.cm is not None:
        yield "ASV and CM scores with the decision boundary", plane(result, scored.asv, scored.cm)


def branch_figures(branch: Branch) -> Iterator[tuple[str, Figure]]:
    if history := [epoch.model_dump() for epoch in branch.summary.history]:
        epochs = np.arange(1, len(history) + 1)
        warm = sum(entry["phase"] == "warm-up" for entry in history)
        for title, keys, scale in [("Loss", ("loss", "dev_loss"), 1), ("Dev EER (%)", ("dev_eer",), 100)]:
            figure = _figure()
            axes = figure.subplots(subplot_kw={"xlabel": "Epoch", "ylabel": title})
            for key, colour in zip(keys, COLOURS):
                label = "training" if key == "loss" else "dev"
                axes.plot(epochs, [scale * entry[key] for entry in history], ".-", color=colour, label=label)
            if warm:
                axes.axvspan(0.5, warm + 0.5, color="0.93", zorder=0, label="warm-up")
            axes.locator_params(axis="x", integer=True)
            axes.set_ylim(bottom=0)
            axes.legend()
            yield title, figure
    if streams := branch.summary.layer_weights:
        figure, width = _figure(), 0.8 / len(streams)
        axes = figure.subplots(subplot_kw={"xlabel": "Layer", "ylabel": "Weight"})
        for number, (name, weights) in enumerate(streams.items()):
            places = np.arange(len(weights)) + 0.6 + number * width
            axes.bar(places, weights, width, align="edge", color=COLOURS[number], label=name)
        axes.locator_params(axis="x", integer=True)
        axes.margins(y=0.2)
        axes.legend(ncols=2)
        yield "Layer weights", figure
