"""Error rates at every threshold. A trial is accepted if its score is above the threshold, so ties move together."""

from dataclasses import dataclass

import numpy as np

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.metrics.costs import CostModel

Classes = tuple[int, ...]


@dataclass
class Curve:
    """`rejected[c, k]` (3, K) counts the trials of class c that score at or below `thresholds[k]`.

    The thresholds (K,) are -inf and then each distinct score, rising.
    """

    thresholds: np.ndarray
    rejected: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, labels: np.ndarray) -> Curve:
        thresholds = np.concatenate([[-np.inf], _distinct(scores)])
        rejected = np.empty((3, len(thresholds)), np.int32)
        for label in (TARGET, NONTARGET, SPOOF):
            own = np.sort(scores[labels == label])  # sorted values are searched several times faster
            positions = thresholds.searchsorted(own)
            rejected[label] = np.bincount(positions, minlength=len(thresholds)).cumsum()
        return cls(thresholds, rejected)

    @classmethod
    def of_two_classes(cls, positive: np.ndarray, negative: np.ndarray) -> Curve:
        """The curve with `positive` as its targets and `negative` as its non-targets."""
        labels = np.repeat([TARGET, NONTARGET], [len(positive), len(negative)])
        return cls.of(np.concatenate([positive, negative]), labels)

    def count(self, *labels: int) -> int:
        return int(self.rejected[list(labels), -1].sum())

    def _rejected_of(self, labels: Classes) -> np.ndarray:
        return self.rejected[list(labels)].sum(0, dtype=np.int64)

    def misses(self, *labels: int) -> np.ndarray:
        """The share (K,) of those classes' trials that is rejected. It is zero if they have no trials."""
        rejected = self.rejected[labels[0]] if len(labels) == 1 else self._rejected_of(labels)
        return rejected / max(self.count(*labels), 1)

    def false_accepts(self, *labels: int) -> np.ndarray:
        """The share (K,) of those classes' trials that is accepted."""
        return 1 - self.misses(*labels)

    def index(self, threshold: float) -> int:
        """The point of the curve that makes the same decisions as `threshold`."""
        return int(self.thresholds.searchsorted(threshold, side="right")) - 1

    def midway_threshold(self, index: int) -> float:
        """A finite threshold that makes the decisions of a point, midway between the scores on either side."""
        if index == 0:
            return float(np.nextafter(self.thresholds[1], -np.inf))
        low = self.thresholds[index]
        high = self.thresholds[min(index + 1, len(self.thresholds) - 1)]
        middle = low / 2 + high / 2
        return float(middle if middle < high else low)  # there may be no float between two scores

    def equal_error(self, positive: Classes = (TARGET,), negative: Classes = (NONTARGET,)) -> tuple[float, int]:
        """The EER, which is the mean of the two error rates where they are closest, and the index of that point."""
        positives, negatives = self.count(*positive), self.count(*negative)
        missed = self._rejected_of(positive)
        accepted = negatives - self._rejected_of(negative)
        # The rates are compared as integers, so that rounding does not break ties.
        index = int(np.abs(missed * negatives - accepted * positives).argmin())
        return float(missed[index] / positives + accepted[index] / negatives) / 2, index

    def equal_error_threshold(self) -> float:
        """Of targets against non-targets: the highest rejected score, or the middle of the gap if there is no error."""
        rate, index = self.equal_error()
        if rate == 0 or index == 0:
            return self.midway_threshold(index)
        return float(self.thresholds[index])

    def auc(self, positive: Classes = (TARGET,), negative: Classes = (NONTARGET,)) -> float:
        """The area under the ROC curve: how often a positive trial outscores a negative one. A tie counts half."""
        positives_at = np.diff(self.misses(*positive))
        negatives_up_to = self.misses(*negative)
        negatives_below = (negatives_up_to[:-1] + negatives_up_to[1:]) / 2
        return float(positives_at @ negatives_below)

    def adcf(self, costs: CostModel) -> np.ndarray:
        """The normalised a-DCF (K,) at each threshold."""
        miss, nontarget, spoof = (weight / costs.default_cost for weight in costs.weights)
        total = miss * self.misses(TARGET)
        total += nontarget * self.false_accepts(NONTARGET)
        total += spoof * self.false_accepts(SPOOF)
        return total


def _distinct(scores: np.ndarray) -> np.ndarray:
    ordered = np.sort(scores)
    is_last_of_its_value = np.append(ordered[1:] != ordered[:-1], True)
    return ordered[is_last_of_its_value]


def equal_error_point(positive: np.ndarray, negative: np.ndarray) -> tuple[float, float]:
    """The EER of two classes' scores, and its threshold."""
    curve = Curve.of_two_classes(positive, negative)
    return curve.equal_error()[0], curve.equal_error_threshold()
