"""Conditions that are numbers, such as a duration, divided into ranges."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

UNKNOWN = "-"
_EDGE = r"-?\d+(?:\.\d+)?(?:e[-+]\d+)?"
_RANGE = re.compile(rf"under {_EDGE}|(?P<start>{_EDGE}) (?:to {_EDGE}|or more)")


def quartile_edges(numbers: np.ndarray) -> list[float]:
    """Round edges that divide the numbers about evenly. There are none if all are equal. NaN is left out."""
    known = numbers[~np.isnan(numbers)]
    distinct = np.unique(known)
    if len(distinct) < 2:
        return []
    rounded = {float(f"{edge:.3g}") for edge in np.percentile(known, [25, 50, 75])}
    return sorted(edge for edge in rounded if distinct[0] < edge <= distinct[-1]) or [float(distinct[1])]


def in_ranges(numbers: np.ndarray, edges: Sequence[float]) -> tuple[np.ndarray, list[str]]:
    """Each number's position among the ranges, and their names. A range includes its start, and NaN has its own."""
    texts = [f"{edge:.12g}" for edge in edges]
    names = [f"under {texts[0]}", *(f"{start} to {end}" for start, end in pairwise(texts)), f"{texts[-1]} or more"]
    codes = np.searchsorted(edges, numbers, side="right")
    return np.where(np.isnan(numbers), len(names), codes), [*names, UNKNOWN]


def value_order(value: str) -> tuple[float, str]:
    """The key that sorts ranges by their start, and other values as text."""
    found = _RANGE.fullmatch(value)
    if found is None:
        return math.inf, value
    return float(found["start"] or -math.inf), value
