"""The report's figures of one system's scores."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET, TRIAL_LABELS
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.thresholds import accepts
from sasvkit.metrics.scored import Scored
from sasvkit.report.det_plots import det_by_class
from sasvkit.report.drawing import COLOURS, Captioned, class_names, new_plot
from sasvkit.report.results import Result

HISTOGRAM_BINS = 60
POINTS_PER_CLASS = 1500
BOUNDARY_STEPS = 200
LINE_STYLES = {"strict": "-", "adcf": "--", "bayes": ":"}


def _histograms(scored: Scored) -> Figure:
    figure, axes = new_plot("Score", "Share of the class")
    scores = scored.scores.round(9)  # scores that differ only by rounding leave no room for bins
    edges = np.histogram_bin_edges(scores, HISTOGRAM_BINS)
    for label, name in enumerate(class_names(scored)):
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
    figure, axes = new_plot("ASV score", "CM score")
    axes.use_sticky_edges = False  # or the boundaries' grid would put a saturated CM's scores on the frame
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
    yield "DET curves", det_by_class(scored)
    yield "Scores", _histograms(scored)
    if scored.asv is not None and scored.cm is not None:
        plane = _score_plane(scored.asv, scored.cm, scored.labels, result.fusion)
        yield "ASV and CM scores with the decision boundary", plane
