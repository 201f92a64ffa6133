"""DET curves, on axes that fit the number of trials and of errors.

A rate of zero lies infinitely far out on their scale. Here it is drawn just inside the frame, at a tick of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from scipy.special import ndtri

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.scored import Scored
from sasvkit.report.drawing import COLOURS, DASHES, Captioned, add_legend, class_names, drawable, new_plot
from sasvkit.report.results import Result

TICK_PERCENTS = (1, 10, 50, 0.1, 5, 20, 90, 99, 80, 2, 0.5, 0.2, 40)  # the earlier ones win where there is no room
LOWEST_RATE = 1e-4
HIGHEST_FLOOR = 0.02
HIGHEST_RATE = 0.995
MARGIN = 0.12  # in normal deviates
TICKS_A_SIDE = 12  # at most


@dataclass
class Line:
    """Targets against the class `negative`."""

    name: str
    curve: Curve
    negative: int
    colour: str

    @cached_property
    def equal_error(self) -> tuple[float, int]:
        return self.curve.equal_error((TARGET,), (self.negative,))

    @property
    def eer(self) -> float:
        return self.equal_error[0]

    @property
    def label(self) -> str:
        return f"{drawable(self.name)}: " + (f"EER {self.eer:.2%}" if self.eer else "no errors")


@dataclass
class Scale:
    """An axis for the error rates of `trials` trials, up to the rate `top`."""

    trials: int
    top: float

    @property
    def floor(self) -> float:
        """Where no errors are drawn: at half an error."""
        return float(np.clip(0.5 / self.trials, LOWEST_RATE, HIGHEST_FLOOR))

    def place(self, rates: np.ndarray | float) -> np.ndarray:
        return ndtri(np.clip(rates, self.floor, HIGHEST_RATE))

    @property
    def limits(self) -> tuple[float, float]:
        return float(ndtri(self.floor)) - MARGIN, float(ndtri(self.top)) + MARGIN

    def mark(self, axis: Axis) -> None:
        floor_is_zero = self.floor < 1 / self.trials
        ticks = {float(ndtri(self.floor)): "0" if floor_is_zero else f"≤{100 * self.floor:g}"}
        low, high = self.limits
        for percent in TICK_PERCENTS:
            place = float(ndtri(percent / 100))
            has_room = all(abs(place - other) > (high - low) / TICKS_A_SIDE for other in ticks)
            if self.floor < percent / 100 <= self.top and has_room:
                ticks[place] = f"{percent:g}"
        axis.set_ticks(sorted(ticks), [ticks[place] for place in sorted(ticks)])


def _top(lines: Sequence[Line]) -> float:
    """Good systems get a closer view, and no EER is out of sight."""
    worst = max((line.eer for line in lines), default=0.5)
    if worst < 0.1:
        return 0.5
    return 0.9 if worst < 0.8 else HIGHEST_RATE


def _det_plot(lines: Sequence[Line], across: str) -> Figure:
    figure, axes = new_plot(across, "Misses (%)")
    top = _top(lines)
    x = Scale(max((line.curve.count(line.negative) for line in lines), default=1), top)
    y = Scale(max((line.curve.count(TARGET) for line in lines), default=1), top)
    entries: list[tuple[Artist, str]] = []
    for number, line in enumerate(lines):
        false_accepts, misses = x.place(line.curve.false_accepts(line.negative)), y.place(line.curve.misses(TARGET))
        # Curves with few errors lie on each other, and the gaps in the upper one let the lower show.
        dashes = DASHES[number % len(DASHES)]
        [drawn] = axes.plot(false_accepts, misses, color=line.colour, linestyle=dashes, linewidth=1.8)
        point = line.equal_error[1]
        axes.plot(false_accepts[point], misses[point], "o", color=line.colour, markersize=6, fillstyle="none")
        entries.append((drawn, line.label))
    if entries:
        add_legend(axes, entries, "upper right" if max(line.eer for line in lines) < 0.35 else "lower left")
    else:
        axes.text(0.5, 0.5, "A curve needs two classes.", ha="center", transform=axes.transAxes)
    x.mark(axes.xaxis)
    y.mark(axes.yaxis)
    axes.set(xlim=x.limits, ylim=y.limits)
    axes.grid(alpha=0.3)
    return figure


def _negative_classes(scored: Scored) -> list[int]:
    counts = scored.counts
    return [label for label in (NONTARGET, SPOOF) if counts[label] and counts[TARGET]]


def det_by_class(scored: Scored) -> Figure:
    curve = Curve.of(scored.scores, scored.labels)
    names = class_names(scored)
    lines = [
        Line(f"{names[TARGET]} against {names[label]}", curve, label, COLOURS[label])
        for label in _negative_classes(scored)
    ]
    return _det_plot(lines, "False accepts (%)")


def det_by_system(results: Sequence[Result]) -> Iterator[Captioned]:
    """For each class of impostors, a plot with all systems. The results are of the same trials."""
    curves = [Curve.of(result.scored.scores, result.scored.labels) for result in results]
    names = class_names(results[0].scored)
    for label in _negative_classes(results[0].scored):
        lines = [
            Line(result.system, curve, label, COLOURS[number % len(COLOURS)])
            for number, (result, curve) in enumerate(zip(results, curves))
        ]
        yield (
            f"DET curves of {names[TARGET]} against {names[label]}",
            _det_plot(lines, f"False accepts of {names[label]}s (%)"),
        )
