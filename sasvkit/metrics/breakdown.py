"""Metrics by attack, codec or any other condition of the test utterance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.measure import Measurement, measure
from sasvkit.metrics.ranges import value_order
from sasvkit.metrics.scored import Scored

MAX_CELLS = 5000
BREAKDOWN_KEYS = ("min_adcf", "sasv_eer", "sv_eer", "spf_eer", "cm_eer")
IN_EVERY_CELL = -1

Breakdown = dict[tuple[str, ...], Measurement]  # by each cell's values of the conditions


@dataclass
class Condition:
    """Row n has the value `values[codes[n]]`, unless its code is IN_EVERY_CELL, as for bona fide rows by attack."""

    name: str
    values: list[str]
    codes: np.ndarray

    def used_codes(self) -> list[int]:
        """The codes that some row has, in the order of their values."""
        used = np.unique(self.codes[self.codes != IN_EVERY_CELL]).tolist()
        return sorted(used, key=lambda code: value_order(self.values[code]))


def break_down(scored: Scored, conditions: Sequence[Condition], costs: CostModel) -> Breakdown:
    """Measure each combination of the conditions' values, at its own best threshold."""
    axes = [condition.used_codes() for condition in conditions]
    size = math.prod(map(len, axes))
    if size > MAX_CELLS:
        names = ",".join(condition.name for condition in conditions)
        raise SasvkitError(f"--by {names} would make {size:,} cells, over {MAX_CELLS:,}; use a coarser condition.")
    cells = {}
    for codes in product(*axes):
        members = np.ones(len(scored.labels), bool)
        for condition, code in zip(conditions, codes):
            members &= (condition.codes == code) | (condition.codes == IN_EVERY_CELL)
        values = tuple(condition.values[code] for condition, code in zip(conditions, codes))
        if members.any():
            cells[values] = measure(scored.take(np.flatnonzero(members)), costs, ["eer"])
        else:
            cells[values] = Measurement({}, [0, 0, 0], costs.name)
    return cells
