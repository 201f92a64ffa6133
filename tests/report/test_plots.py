import numpy as np
import pytest
from scipy.stats import norm

from sasvkit.base.records import EpochResult
from sasvkit.branches.interface import Summary
from sasvkit.metrics.scored import Scored
from sasvkit.report.det_plots import det_by_class
from sasvkit.report.drawing import png_and_pdf
from sasvkit.report.training_plots import training_figures


def det_axes(count, distance):
    labels = np.repeat([0, 1, 2], count)
    [axes] = det_by_class(Scored(labels, np.random.default_rng(0).normal(distance * (labels == 0)))).axes
    return axes


@pytest.mark.parametrize(("count", "distance"), [(1, 99), (20, 99), (300, 5), (30_000, 8), (300, 0), (300, -3)])
def test_the_point_of_equal_errors_is_inside_the_frame(count, distance):
    axes = det_axes(count, distance)
    points = [line.get_xydata()[0] for line in axes.lines if len(line.get_xydata()) == 1]
    assert len(points) == 2
    for across, up in points:
        assert axes.get_xlim()[0] < across < axes.get_xlim()[1] and axes.get_ylim()[0] < up < axes.get_ylim()[1]
    assert ("no errors" in axes.get_legend().get_texts()[0].get_text()) == (distance == 99)


def test_ticks_stand_at_their_rates_and_zero_has_its_own():
    zero, *others = det_axes(300, 5).get_xticklabels()
    assert zero.get_text() == "0" and norm.cdf(zero.get_position()[0]) < 1 / 300
    assert len(others) > 3
    for tick in others:
        assert 100 * norm.cdf(tick.get_position()[0]) == pytest.approx(float(tick.get_text()))
    assert det_axes(30_000, 5).get_xticklabels()[0].get_text() == "≤0.01"


class FullerEpoch(EpochResult):
    my_number: float | None = None


def test_every_number_of_the_history_gets_a_curve_and_names_stay_text():
    names = ["_first", r"$\nocommand$", "日本"]
    common = {"phase": "warm-up", "loss": 1, "dev_eer": 0.1, "dev_loss": 2, "dev_eers": dict.fromkeys(names, 0.25)}
    history = [FullerEpoch(epoch=1, **common), FullerEpoch(epoch=2, my_number=7, **common)]
    figures = dict(training_figures(Summary("finished", history=history)))
    assert list(figures) == ["Loss", "Dev EER (%)", "My number"]
    np.testing.assert_equal(figures["My number"].axes[0].lines[0].get_ydata(), [np.nan, 7])
    shown = [text.get_text() for text in figures["Dev EER (%)"].axes[0].get_legend().get_texts()]
    assert shown[1:4] == [*names[:2], r"\u65e5\u672c"]
    _, pdf = png_and_pdf(figures["Dev EER (%)"])  # as a formula, the second name would be an error
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf and b"CreationDate" not in pdf
