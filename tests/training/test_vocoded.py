from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sasvkit.audio.windows import Windowing
from sasvkit.base.config_file import load_config
from sasvkit.kaldi.datadir import DataDir
from sasvkit.training.examples import AudioExamples
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.weighted_sets import WeightedSet
from tests.support import lines, refusal, run
from tests.training.support import record


def test_vocoded_copies_are_spoofs_that_take_their_share_of_bona_fide_draws(prepared):
    run("augment data/train --kind vocoded")
    run("augment data/train --kind noise")
    assert [line.split()[1] for line in lines("data/train_vocoded/utt2label")] == ["spoof"] * 32
    config = load_config("sasv", None, ["training={vocoded: 0.25, augment: {noise: 0.5}}"])
    train = TrainingSet([WeightedSet(DataDir.read(Path("data/train")))], config)
    examples, rng = AudioExamples(train, Windowing(4000)), np.random.default_rng(0)
    drawn = [examples.draw(index % 48, rng) for index in range(960)]
    assert all(example.rejected == (example.speaker < 0) for example in drawn)
    kinds = Counter((example.name.rpartition(".flac")[2], bool(example.rejected)) for example in drawn)
    # Two thirds of the set are bona fide. What is not vocoded of them is noisy as often as the spoofs are.
    expected = {("-vocoded1", True): 1 / 6, ("", True): 1 / 6, ("-noise1", True): 1 / 6}
    expected |= {("", False): 1 / 4, ("-noise1", False): 1 / 4}
    assert {kind: count / 960 for kind, count in kinds.items()} == pytest.approx(expected, abs=0.04)
    assert train.balanced_weights() == pytest.approx((1, 1))


def test_only_branches_that_hear_spoofs_need_the_copies(train):
    assert "--kind vocoded" in refusal(train(), "--set training.vocoded=0.3")
    run(train("asv"), "--set training.vocoded=0.3 --set training.epochs=0")
    run("augment data/train --kind vocoded")
    run(train(), "--set training.vocoded=0.3 --set training.epochs=1")
    assert record().identity.config["training"]["vocoded"] == 0.3


def test_they_are_never_taken_for_copies_that_keep_their_label(train):
    assert "training.vocoded" in refusal(train(), "--set training.augment.vocoded=0.3")
    assert "do not join" in refusal("augment data/train --kind noise+vocoded")
    run("augment data/train --kind vocoded")
    assert "no bona fide speech" in refusal("augment data/train_vocoded --kind vocoded")
