import numpy as np
import pytest

from sasvkit.metrics.paired import Run, difference


def constant_run(value):
    """Its figure is the same whichever speakers are drawn."""
    return Run({"min_adcf": value, "cm_eer": None}, {"min_adcf": np.full(2000, value)})


def test_the_spread_between_seeds_widens_the_interval_of_a_mean():
    """The mean of two draws from 0.1 and 0.3 is 0.1 or 0.3 in a quarter of the cases each."""
    found = difference([constant_run(0.1), constant_run(0.3)], [constant_run(0.15)])
    assert found.observed == {"min_adcf": pytest.approx(0.05)}
    assert found.intervals == {"min_adcf": pytest.approx([-0.05, 0.15])}


def test_two_systems_runs_are_drawn_independently():
    runs = [constant_run(0.1), constant_run(0.3)]
    assert difference(runs, runs).intervals["min_adcf"] == pytest.approx([-0.2, 0.2])


def test_draws_that_lack_a_class_are_left_out():
    later, first = (Run({"sv_eer": 0.0}, {"sv_eer": np.array([value, np.nan, value])}) for value in (0.5, 0.25))
    assert difference([later], [first]).intervals == {"sv_eer": [0.25, 0.25]}
