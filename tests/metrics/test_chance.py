import numpy as np
import pytest

from sasvkit.metrics.chance import Skill, skill
from sasvkit.metrics.curve import Curve


def with_auc(auc, count):
    """`count` trials a class. A share `auc` of the positive ones beats all negative ones, and the rest beat none."""
    positive = np.where(np.arange(count) < round(auc * count), 1.0, -1.0)
    return Curve.of_two_classes(positive, np.zeros(count))


@pytest.mark.parametrize(
    ("auc", "count", "expected"),
    [
        (0.63, 100, Skill.BETTER_THAN_CHANCE),  # the standard error is 0.041
        (0.62, 100, Skill.CHANCE),
        (0.38, 100, Skill.CHANCE),
        (0.37, 100, Skill.REVERSED),
        (0.56, 10_000, Skill.BETTER_THAN_CHANCE),
        (0.54, 10_000, Skill.CHANCE),
        (0.75, 4, Skill.BETTER_THAN_CHANCE),
        (0.70, 10, Skill.CHANCE),
    ],
)
def test_the_lead_that_is_needed_depends_on_the_number_of_trials(auc, count, expected):
    assert skill(with_auc(auc, count)) is expected


@pytest.mark.parametrize("count", [30, 120, 2000])
def test_noise_is_seldom_taken_for_skill(count):
    rng = np.random.default_rng(0)
    skills = [skill(Curve.of_two_classes(*rng.normal(size=(2, count)))) for _ in range(300)]
    assert skills.count(Skill.CHANCE) >= 297
