"""The report's figures."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtri

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET, TRIAL_LABELS
from sasvkit.base.records import EpochResult
from sasvkit.branches.interface import Summary
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.thresholds import accepts
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.scored import Scored
from sasvkit.report.results import Result

COLOURS = ("#0072b2", "#e69f00", "#cc79a7")  # told apart in the common kinds of colour blindness
DET_PERCENTS = (0.1, 1, 5, 20, 50, 80)
DET_LIMITS = (-3.5, 1.3)  # in normal deviates
HISTOGRAM_BINS = 60
POINTS_PER_CLASS = 1500
BOUNDARY_STEPS = 200
LINE_STYLES = {"strict": "-", "adcf": "--", "bayes": ":"}

Captioned = tuple[str, Figure]


def _new_plot(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.2, 4), layout="constrained")
    return figure, figure.add_subplot(xlabel=across, ylabel=up)


def _class_names(scored: Scored) -> Sequence[str]:
    return TRIAL_LABELS if scored.are_trials else ("bona fide", "", "spoof")


def _det_curves(scored: Scored) -> Figure:
    figure, axes = _new_plot("False accepts (%)", "Misses (%)")
    curve = Curve.of(scored.scores, scored.labels)
    names = _class_names(scored)
    for label in (NONTARGET, SPOOF):
        if curve.count(label) and curve.count(TARGET):
            rates = np.clip([curve.false_accepts(label), curve.misses(TARGET)], 1e-6, 1 - 1e-6)
            axes.plot(*ndtri(rates), color=COLOURS[label], label=f"{names[TARGET]} against {names[label]}")
            axes.legend(loc="upper right")
    ticks = ndtri(np.array(DET_PERCENTS) / 100)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(ticks, [f"{percent:g}" for percent in DET_PERCENTS])
    axes.set(xlim=DET_LIMITS, ylim=DET_LIMITS)
    axes.grid(alpha=0.3)
    return figure


def _histograms(scored: Scored) -> Figure:
    figure, axes = _new_plot("Score", "Share of the class")
    scores = scored.scores.round(9)  # scores that differ only by rounding leave no room for bins
    edges = np.histogram_bin_edges(scores, HISTOGRAM_BINS)
    for label, name in enumerate(_class_names(scored)):
        own = scores[scored.labels == label]
        if len(own):
            shares = np.histogram(own, edges)[0] / len(own)
            axes.stairs(shares, edges, fill=True, alpha=0.55, color=COLOURS[label], label=name)
    axes.legend()
    return figure


def _draw_boundaries(axes: Axes, fusion: Fusion, asv: np.ndarray, cm: np.ndarray) -> None:
    asv_grid, cm_grid = np.meshgrid(
        np.linspace(asv.min(), asv.max(), BOUNDARY_STEPS), np.linspace(cm.min(), cm.max(), BOUNDARY_STEPS)
    )
    fused = fusion.apply(asv_grid.ravel(), cm_grid.ravel()).reshape(asv_grid.shape)
    for name, point in fusion.operating_points.items():
        accepted = accepts(point, fused, asv_grid, cm_grid)
        if accepted.any() and not accepted.all():
            # A fused score gives a smooth line; two separate thresholds give a corner.
            heights, level = (fused, point.threshold) if point.cm_gate is None else (accepted.astype(float), 0.5)
            style = LINE_STYLES[name]
            axes.contour(asv_grid, cm_grid, heights, [level], colors="black", linestyles=style, linewidths=1)
            axes.plot([], [], style, color="black", linewidth=1, label=f"{name} threshold")  # for the legend


def _score_plane(asv: np.ndarray, cm: np.ndarray, labels: np.ndarray, fusion: Fusion | None) -> Figure:
    figure, axes = _new_plot("ASV score", "CM score")
    rng = np.random.default_rng(0)
    for label in (NONTARGET, SPOOF, TARGET):
        rows = rng.permutation(np.flatnonzero(labels == label))[:POINTS_PER_CLASS]
        axes.scatter(asv[rows], cm[rows], s=6, alpha=0.5, linewidths=0, color=COLOURS[label], label=TRIAL_LABELS[label])
    if fusion:
        _draw_boundaries(axes, fusion, asv, cm)
    figure.legend(loc="outside upper center", ncols=3, markerscale=2, frameon=False, fontsize="small")
    return figure


def result_figures(result: Result) -> Iterator[Captioned]:
    scored = result.scored
    yield "DET curves", _det_curves(scored)
    yield "Scores", _histograms(scored)
    if scored.asv is not None and scored.cm is not None:
        plane = _score_plane(scored.asv, scored.cm, scored.labels, result.fusion)
        yield "ASV and CM scores with the decision boundary", plane


def _by_epoch(quantity: str, history: Sequence[EpochResult], lines: dict[str, list[float]]) -> Captioned:
    figure, axes = _new_plot("Epoch", quantity)
    epochs = np.arange(1, len(history) + 1)
    for (name, values), colour in zip(lines.items(), COLOURS):
        axes.plot(epochs, values, ".-", color=colour, label=name)
    warm_up_epochs = sum(epoch.phase == "warm-up" for epoch in history)
    if warm_up_epochs:
        axes.axvspan(0.5, warm_up_epochs + 0.5, color="0.93", zorder=0, label="warm-up")
    axes.locator_params(axis="x", integer=True)
    axes.set_ylim(bottom=0)
    axes.legend()
    return quantity, figure


def _layer_weights(streams: dict[str, list[float]]) -> Figure:
    figure, axes = _new_plot("Layer", "Weight")
    width = 0.8 / len(streams)  # the bars of layer n share n ± 0.4
    for number, (name, weights) in enumerate(streams.items()):
        layers = np.arange(1, len(weights) + 1)
        axes.bar(layers - 0.4 + number * width, weights, width, align="edge", color=COLOURS[number], label=name)
    axes.locator_params(axis="x", integer=True)
    axes.margins(y=0.2)
    axes.legend(ncols=2)
    return figure


def training_figures(summary: Summary) -> Iterator[Captioned]:
    history = summary.history
    if history:
        losses = {"training": [epoch.loss for epoch in history], "dev": [epoch.dev_loss for epoch in history]}
        yield _by_epoch("Loss", history, losses)
        yield _by_epoch("Dev EER (%)", history, {"dev": [100 * epoch.dev_eer for epoch in history]})
    if summary.layer_weights:
        yield "Layer weights", _layer_weights(summary.layer_weights)
