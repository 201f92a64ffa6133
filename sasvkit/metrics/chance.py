"""Whether scores tell two classes apart better than chance, given how many trials there are."""

import math
from enum import Enum

from sasvkit.base.labels import NONTARGET, TARGET
from sasvkit.metrics.curve import Classes, Curve

STANDARD_ERRORS = 3  # random scores get this far above an AUC of 0.5 about once in 700 sets
MIN_MARGIN = 0.05  # trials share speakers and recordings, so a long list proves less than its length suggests
MAX_MARGIN = 0.25  # a handful of trials can prove nothing, so there a clear lead has to do
HOW_TO_NEGATE = (
    "check the sign and the labels, and negate the scores if need be, "
    "as awk -v CONVFMT=%.17g '{$NF = -$NF} 1' does for a last column"
)


class Skill(Enum):
    BETTER_THAN_CHANCE = "better than chance"
    CHANCE = "no better than chance"
    REVERSED = "reversed"


def skill(curve: Curve, positive: Classes = (TARGET,), negative: Classes = (NONTARGET,)) -> Skill:
    """The Mann-Whitney test: the AUC must differ from 0.5 by more than that of random scores would."""
    positives, negatives = curve.count(*positive), curve.count(*negative)
    standard_error = math.sqrt((positives + negatives + 1) / (12 * positives * negatives))
    margin = min(max(STANDARD_ERRORS * standard_error, MIN_MARGIN), MAX_MARGIN)
    lead = curve.auc(positive, negative) - 0.5
    if abs(lead) < margin - 1e-12:
        return Skill.CHANCE
    return Skill.BETTER_THAN_CHANCE if lead > 0 else Skill.REVERSED
