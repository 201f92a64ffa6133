import math
from pathlib import Path

import numpy as np
import pytest

from sasvkit.base.config_file import load_config
from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.datadir import DataDir
from sasvkit.scoring.pooling import Embedded
from sasvkit.training.dev_set import DevSet, eer_and_loss


def choose(task, *settings, unusable=()):
    config = load_config(task, None, settings)
    return DevSet.choose(DataDir.read(Path("data/dev")), config, lambda rows: ~np.isin(rows, unusable))


def softplus(value):
    return math.log1p(math.exp(value))


def test_the_dev_loss_weighs_both_classes_equally():
    result = eer_and_loss(np.array([2.0]), np.array([-1.0, -3.0]))
    assert result == pytest.approx((0, softplus(-2) / 2 + softplus(-1) / 4 + softplus(-3) / 4))


def test_cosines_count_from_the_equal_error_threshold():
    assert eer_and_loss(np.array([0.7]), np.array([0.3]), cosine_scale=10) == pytest.approx((0, softplus(-2)))


@pytest.mark.parametrize("listed_trials", [True, False])
def test_perfect_speaker_embeddings_have_no_errors_but_for_spoofs(prepared, listed_trials):
    if not listed_trials:
        Path("data/dev/trials").unlink()
    results = {}
    for task in ("asv", "sasv"):
        dev = choose(task)
        speakers = [int(name[5]) for name in dev.data.ids.take(dev.rows).to_pylist()]
        results[task] = dev.measure(Embedded(np.eye(8, dtype=np.float32)[speakers], np.zeros(len(speakers))))
        enrolments = dev.pairing.members[dev.pairing.starts[dev.pairing.models]]
        assert (enrolments != dev.pairing.tests).all()
        assert 0.15 < dev.positive.mean() < 0.75
    assert results["asv"] == pytest.approx((0, softplus(-15)), rel=1e-3)
    assert results["sasv"].eer > 0.05


def test_the_limit_is_shared_between_the_classes(prepared):
    assert sorted(choose("cm", "training.dev_limit=8").positive) == [False] * 4 + [True] * 4
    limited = choose("asv", "training.dev_limit=8")
    assert sorted(limited.positive) == [False, False, True, True] and len(limited.rows) <= 8


@pytest.mark.parametrize("task", ["asv", "cm"])
def test_unusable_audio_is_left_out_while_both_classes_remain(prepared, task):
    unusable = {0, 5}  # an enrolment and a test
    assert unusable <= set(choose(task).rows)
    assert not unusable & set(choose(task, unusable=list(unusable)).rows)
    with pytest.raises(SasvkitError, match="needs both"):
        choose(task, unusable=range(4, 18))  # only one speaker's bona fide speech is left
