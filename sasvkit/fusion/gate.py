"""The lower tail of genuine speech's CM scores, from which the CM is gated against attacks that dev lacks."""

import math

import numpy as np

from sasvkit.base.records import GenuineDips

TAIL_SHARE = 0.1
FEWEST_IN_TAIL = 10
OUTLIER_SHARE = 0.15  # of the tail
SMALLEST_SPREAD = 1e-3
LEAST_ROOM = 0.05  # of the way from the median genuine score to the median spoof's
FEWEST_OF_A_SPEAKER = 5  # utterances; fewer lie too close to their own median
FEWEST_DIPS = 30


def tail_spread(genuine: np.ndarray) -> float:
    """The scale of an exponential tail fitted to the lowest of genuine utterances' scores (U,).

    The very lowest count only as being low, not for how low, so that a broken recording does not set the scale.
    """
    size = min(max(round(TAIL_SHARE * len(genuine)), FEWEST_IN_TAIL), len(genuine) - 1)
    if size < 1:
        return 1.0
    rising = np.sort(genuine)
    depths = rising[size] - rising[:size]
    outliers = round(OUTLIER_SHARE * size)
    spread = np.minimum(depths, depths[outliers]).sum() / (size - outliers)
    return max(float(spread), SMALLEST_SPREAD)


def gate_rejecting(genuine: np.ndarray, share: float) -> float:
    """The gate that rejects that share of genuine utterances (U,). Below the lowest, it follows the fitted tail."""
    gate = float(np.quantile(genuine, share, method="interpolated_inverted_cdf"))
    gate += tail_spread(genuine) * math.log(min(share * len(genuine), 1))
    return math.nextafter(gate, -math.inf)  # scores that are tied at the gate pass


def highest_gate(genuine: np.ndarray, spoofs: np.ndarray) -> float:
    """A saturated CM gives dev's genuine speech almost one score, and a gate right below that fails new speakers."""
    typical = float(np.median(genuine))
    distance = typical - float(np.median(spoofs))
    return typical - LEAST_ROOM * max(distance, 0)


def genuine_dips(genuine: np.ndarray, speakers: np.ndarray, share: float) -> GenuineDips | None:
    """From genuine utterances' scores and speakers (U,); None if too few speakers have several utterances.

    One speaker's utterances stand in for one recording's windows. They vary less than all speakers' do.
    """
    order = np.argsort(speakers, kind="stable")
    by_speaker = np.split(genuine[order], np.flatnonzero(np.diff(speakers[order])) + 1)
    centred = [own - np.median(own) for own in by_speaker if len(own) >= FEWEST_OF_A_SPEAKER]
    if sum(map(len, centred)) < FEWEST_DIPS:
        return None
    deviations = np.concatenate(centred)
    return GenuineDips(depth=-gate_rejecting(deviations, share), spread=tail_spread(deviations))
