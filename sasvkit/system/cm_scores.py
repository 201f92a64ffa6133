"""A recording's CM scores, and what its worst window gets back for being the worst of many."""

import math
from dataclasses import dataclass

import numpy as np

from sasvkit.base.records import GenuineDips

MOST_FORGIVEN_WINDOWS = 40  # about two minutes; past that, more genuine speech does not help a spoof to pass


@dataclass
class CmScores:
    """The CM score of a recording, and those of its windows (W,)."""

    whole: float
    windows: np.ndarray

    def _soft_minimum_gain(self, spread: float) -> float:
        """The worst of W genuine windows lies about spread × log(W) below a single one.

        A soft minimum gives that much back where one window stands out, and nothing where all are equally bad.
        """
        above_worst = self.windows - self.windows.min()
        share_as_bad = np.exp(-above_worst / spread).mean()
        return -spread * math.log(max(share_as_bad, 1 / MOST_FORGIVEN_WINDOWS))

    def _lowest_genuine(self, dips: GenuineDips) -> float:
        """How low a genuine window may be, to judge by the recording's other windows."""
        others = np.sort(self.windows)[1:]
        chances = min(len(self.windows), MOST_FORGIVEN_WINDOWS)
        return float(np.median(others)) - dips.depth - dips.spread * math.log(chances)

    def allowance(self, threshold: float, spread: float, dips: GenuineDips | None) -> float:
        """What is added to the score before it meets `threshold`, or else long recordings would fail more often.

        `spread` is the scale of the lower tail of genuine speech's scores. The allowance ends where this recording's
        genuine windows would, so one that is well above the threshold gets none to hide a spoof in.
        """
        gain = self._soft_minimum_gain(spread)
        if dips is None or len(self.windows) < 2:
            return gain
        needed = max(threshold - self._lowest_genuine(dips), 0)
        return min(gain, needed)
