"""Slow, exact definitions of the error rates, for small whole-number scores with many ties."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from sasvkit.metrics.curve import Curve

CLASS_SCORES = st.lists(st.integers(-6, 6), min_size=1, max_size=12)
THREE_CLASSES = st.tuples(CLASS_SCORES, CLASS_SCORES, CLASS_SCORES)  # target, non-target, spoof
THRESHOLDS = range(-7, 7)


def accepted(scores, threshold):
    return Fraction(sum(score > threshold for score in scores), len(scores))


def eer(positive, negative):
    rates = [(1 - accepted(positive, threshold), accepted(negative, threshold)) for threshold in THRESHOLDS]
    miss, false_accept = min(rates, key=lambda pair: abs(pair[0] - pair[1]))
    return float(miss + false_accept) / 2


def scores_and_labels(classes):
    return np.concatenate(classes).astype(float), np.repeat([0, 1, 2], [len(scores) for scores in classes])


def curve_of(classes):
    return Curve.of(*scores_and_labels(classes))
