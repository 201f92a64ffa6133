"""Differences between systems on the same trials, and the spread between the runs of one."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sasvkit.metrics.bootstrap import Draws, Intervals, intervals_of
from sasvkit.metrics.measure import SPEAKER_DCFS, TRIAL_EERS

COMPARED_KEYS = ("min_adcf", *TRIAL_EERS, *SPEAKER_DCFS, "cm_eer")  # those that the bootstrap draws


@dataclass
class Run:
    """A system's figures on all trials, and in each draw of speakers."""

    figures: Mapping[str, float | None]
    draws: Draws


@dataclass
class Difference:
    observed: dict[str, float]
    intervals: Intervals


def _common_figures(runs: Sequence[Run]) -> dict[str, list[float]]:
    """Each run's value of the figures that all of them have."""
    common = {}
    for key in runs[0].figures:
        values = [value for run in runs if (value := run.figures.get(key)) is not None]
        if len(values) == len(runs):
            common[key] = values
    return common


def means(runs: Sequence[Run]) -> dict[str, float]:
    return {key: statistics.fmean(values) for key, values in _common_figures(runs).items()}


def deviations(runs: Sequence[Run]) -> dict[str, float]:
    """Sample standard deviations, so they need two runs."""
    return {key: statistics.stdev(values) for key, values in _common_figures(runs).items()}


def _mean_draws(runs: Sequence[Run], key: str, seed: int) -> np.ndarray:
    """The mean (draws,) of runs that each draw takes with replacement, as it takes the speakers."""
    values = np.stack([run.draws[key] for run in runs])
    taken = np.random.default_rng(seed).integers(len(runs), size=values.shape)
    return np.take_along_axis(values, taken, axis=0).mean(axis=0)


def difference(later: Sequence[Run], first: Sequence[Run]) -> Difference:
    """The mean of one system's runs minus that of another's. All must have been drawn from the same speakers."""
    later_means, first_means = means(later), means(first)
    keys = [key for key in COMPARED_KEYS if key in later_means and key in first_means]
    observed = {key: later_means[key] - first_means[key] for key in keys}
    drawn_keys = [key for key in keys if all(key in run.draws for run in (*later, *first))]
    # One system's seeds say nothing of the other's, so their runs are drawn independently.
    draws = {key: _mean_draws(later, key, seed=1) - _mean_draws(first, key, seed=2) for key in drawn_keys}
    return Difference(observed, intervals_of(draws))
