"""Error rates at every threshold. A trial is accepted if its score is above the threshold, so ties move together."""

from dataclasses import dataclass

import numpy as np

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.metrics.costs import CostModel


@dataclass
class Curve:
    """`rejected[c, k]` counts class c's trials at or below `thresholds[k]`, which run from -inf to the top score."""

    thresholds: np.ndarray
    rejected: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray) -> "Curve":
        ordered = np.sort(scores)
        thresholds = np.concatenate([[-np.inf], ordered[np.append(ordered[1:] != ordered[:-1], True)]])
        del ordered
        rejected = np.empty((3, len(thresholds)), np.int32)
        for label in (TARGET, NONTARGET, SPOOF):
            steps = thresholds.searchsorted(np.sort(scores[labels == label]))
            rejected[label] = np.bincount(steps, minlength=len(thresholds)).cumsum()
        return cls(thresholds, rejected)

    def count(self, *labels: int) -> int:
        return int(self.rejected[list(labels), -1].sum())

    def misses(self, *labels: int) -> np.ndarray:
        """The share of those classes' trials that is rejected; zero for a class with no trials."""
        counts = self.rejected[labels[0]] if len(labels) == 1 else self.rejected[list(labels)].sum(0)
        return counts / max(self.count(*labels), 1)

    def false_accepts(self, *labels: int) -> np.ndarray:
        return 1 - self.misses(*labels)

    def index(self, threshold: float) -> int:
        return int(self.thresholds.searchsorted(threshold, side="right")) - 1

    def cut(self, index: int) -> float:
        """A finite threshold with the decisions of `thresholds[index]`, as far as can be from any score."""
        if index == 0:
            return float(np.nextafter(self.thresholds[1], -np.inf))
        low, high = self.thresholds[index], self.thresholds[min(index + 1, len(self.thresholds) - 1)]
        middle = low / 2 + high / 2
        return float(middle if middle < high else low)

    def equal_error(self, wanted: tuple[int, ...], unwanted: tuple[int, ...]) -> tuple[float, int]:
        """The mean of the two error rates where they are closest, and that threshold's index."""
        good, bad = (self.rejected[list(labels)].sum(0, dtype=np.int64) for labels in (wanted, unwanted))
        index = int(np.abs(good * bad[-1] - (bad[-1] - bad) * good[-1]).argmin())  # in integers, so that ties are ties
        return float(good[index] / good[-1] + 1 - bad[index] / bad[-1]) / 2, index

    def adcf(self, costs: CostModel) -> np.ndarray:
        miss, nontarget, spoof = (weight / costs.default_cost for weight in costs.weights)
        total = miss * self.misses(TARGET)
        total += nontarget * self.false_accepts(NONTARGET)
        total += spoof * self.false_accepts(SPOOF)
        return total


def equal_error_point(wanted: np.ndarray, unwanted: np.ndarray) -> tuple[float, float]:
    """The EER and its threshold: the highest rejected score, or the middle of the gap if the classes do not overlap."""
    labels = np.repeat([TARGET, NONTARGET], [len(wanted), len(unwanted)])
    curve = Curve.of(np.concatenate([wanted, unwanted]), labels)
    rate, index = curve.equal_error((TARGET,), (NONTARGET,))
    return rate, curve.cut(index) if wanted.min() > unwanted.max() or index == 0 else float(curve.thresholds[index])
