"""The report's figures of a branch's training."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure

from sasvkit.base.records import EpochResult
from sasvkit.branches.interface import Summary
from sasvkit.report.drawing import COLOURS, Captioned, add_legend, drawable, new_plot

# Every other number of an epoch gets a plot of its own, under its field's name unless it is in CAPTIONS.
COUNTERS_AND_MAIN_CURVES = ("epoch", "step", "loss", "dev_loss", "dev_eer")
CAPTIONS = {"lr": "Learning rate", "clips_per_second": "Clips a second"}


def _by_epoch(quantity: str, history: Sequence[EpochResult], lines: Mapping[str, Sequence[float | None]]) -> Captioned:
    figure, axes = new_plot("Epoch", quantity)
    epochs = np.arange(1, len(history) + 1)
    entries: list[tuple[Artist, str]] = []
    for (name, values), colour in zip(lines.items(), cycle(COLOURS)):
        [line] = axes.plot(epochs, np.array(values, float), ".-", color=colour, clip_on=False)  # None leaves a gap
        entries.append((line, drawable(name)))
    warm_up_epochs = sum(epoch.phase == "warm-up" for epoch in history)
    if warm_up_epochs:
        entries.append((axes.axvspan(0.5, warm_up_epochs + 0.5, color="0.93", zorder=0), "warm-up"))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.update_datalim([(1, 0)])  # so that the margin above the curve is a share of the whole height
    axes.autoscale_view()
    axes.set_ylim(bottom=min(axes.dataLim.y0, 0))
    add_legend(axes, entries)
    return quantity, figure


def _dev_eers(history: Sequence[EpochResult]) -> dict[str, list[float | None]]:
    """In percent. With several dev sets, each has its own line beside their mean."""
    sets = dict.fromkeys(name for epoch in history for name in epoch.dev_eers)
    lines: dict[str, list[float | None]] = {
        "weighted mean" if sets else "dev": [100 * epoch.dev_eer for epoch in history]
    }
    for name in sets:
        lines[name] = [100 * epoch.dev_eers[name] if name in epoch.dev_eers else None for epoch in history]
    return lines


def _other_numbers(history: Sequence[EpochResult]) -> dict[str, list[float | None]]:
    """Each further field that holds a number in some epoch. Older branches have none."""
    fields = {name: [getattr(epoch, name) for epoch in history] for name in type(history[0]).model_fields}
    return {
        name: values
        for name, values in fields.items()
        if name not in COUNTERS_AND_MAIN_CURVES and any(isinstance(value, int | float) for value in values)
    }


def _layer_weights(streams: dict[str, list[float]]) -> Figure:
    figure, axes = new_plot("Layer", "Weight")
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
        yield _by_epoch("Dev EER (%)", history, _dev_eers(history))
        for name, values in _other_numbers(history).items():
            caption = CAPTIONS.get(name, name.replace("_", " ").capitalize())
            yield _by_epoch(caption, history, {"training": values})
    if summary.layer_weights:
        yield "Layer weights", _layer_weights(summary.layer_weights)
