from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sasvkit.audio.speed import change_speed
from sasvkit.audio.windows import Windowing
from sasvkit.base.config_file import load_config
from sasvkit.kaldi.datadir import DataDir
from sasvkit.training.examples import AudioExamples
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.warmup import rows_that_fit
from sasvkit.training.weighted_sets import WeightedSet
from tests.support import run
from tests.training.support import record


@pytest.mark.parametrize("speed", [0.9, 1.1])
def test_a_tone_changes_its_pitch_and_length_as_on_a_tape(speed):
    def tone(samples, hertz):
        return np.sin(2 * np.pi * hertz * np.arange(samples) / 16_000).astype(np.float32)

    expected = tone(round(8000 / speed), 440 * speed)
    np.testing.assert_allclose(change_speed(tone(8000, 440), speed)[200:-200], expected[200:-200], atol=1e-3)
    assert len(change_speed(tone(560, 440), 2)) == 560


def test_each_speed_is_a_class_of_its_own_and_spoofs_have_none(prepared):
    config = load_config("sasv", None, ["training.speeds=[1.25,1,0.8]"])
    train = TrainingSet([WeightedSet(DataDir.read(Path("data/train")), name="train")], config)
    examples, rng = AudioExamples(train, Windowing(32_000, waveform=True)), np.random.default_rng(0)
    assert len(train.classes) == 24 and len(rows_that_fit(train, entries=30, seed=0)) == 10

    drawn = [examples.draw(4, rng) for _ in range(60)]
    assert drawn[0].name == "a00/t1/clip-0.flac"  # of 8,000 samples
    counts = Counter((train.classes[example.speaker], len(example.values)) for example in drawn)
    assert set(counts) == {(("train", "t1", speed), 8000 / speed) for speed in (0.8, 1, 1.25)}
    assert min(counts.values()) >= 10
    spoofs = [examples.draw(47, rng) for _ in range(20)]
    assert {example.speaker for example in spoofs} == {-1} and len({len(example.values) for example in spoofs}) == 3


@pytest.mark.slow
def test_speeds_work_with_copies_cached_filterbanks_and_the_warm_up(train):
    run("augment data/train --kind noise")
    run("extract data/train data/train_noise")
    run(train("asv"), "--set training.speeds=[0.9,1.1] --set training.augment.noise=0.5")
    assert record(branch="asv").parameters.loss == 3 * 8 * 16 and record(branch="asv").data.speakers == 8
    entries = [path.read_bytes() for path in Path("exp/cache").glob("*/*.npy")]
    assert len(set(entries)) == 32 * 2 * 3 + 12  # the bona fide clips and their copies at three speeds, and dev
