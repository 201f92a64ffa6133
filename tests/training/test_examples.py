"""What training sees: the order of an epoch, labels, augmented copies, crops and drawn trials."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sasvkit.audio.windows import Windowing
from sasvkit.base.config_file import load_config
from sasvkit.base.parallel import WHOLE, Shard
from sasvkit.kaldi.datadir import DataDir
from sasvkit.training.batches import Epoch
from sasvkit.training.examples import AudioExamples
from sasvkit.training.training_set import TrainingSet, Version
from sasvkit.training.trial_phase import TrialExamples
from sasvkit.training.warmup import CachedExamples, rows_that_fit
from sasvkit.training.weighted_sets import WeightedSet
from tests.support import run

pytestmark = pytest.mark.usefixtures("prepared")


def training_set(task, *settings):
    return TrainingSet([WeightedSet(DataDir.read(Path("data/train")))], load_config(task, None, settings))


def speaker_of(name):
    """The generated ids are like a00/t3/clip-1.flac, where a00 is bona fide and t3 the speaker."""
    return int(name[5])


def heard(task, seed, shard=WHOLE):
    epoch = Epoch(AudioExamples(training_set(task), Windowing(8000)), None, 4, shard, [seed])
    return list(epoch.batches(start=0, workers=0, pinned=False))


def names(batches):
    return [name for batch in batches for name in batch.names]


def test_an_epoch_hears_each_utterance_once_over_all_ranks_in_a_seeded_order():
    everything = training_set("cm").folders[0].data.ids.to_pylist()
    assert sorted(names(heard("cm", 0, Shard(0, 2))) + names(heard("cm", 0, Shard(1, 2)))) == everything
    assert names(heard("cm", 0)) == names(heard("cm", 0)) != names(heard("cm", 1))
    assert sorted(names(heard("asv", 0))) == [name for name in everything if name.startswith("a00")]


def test_spoofs_are_rejected_and_have_no_speaker():
    for batch in heard("sasv", 0):
        expected = [(speaker_of(name), 0) if name.startswith("a00") else (-1, 1) for name in batch.names]
        assert list(zip(batch.speakers.tolist(), batch.classes.tolist())) == expected


def test_copies_are_drawn_at_their_rate_and_count_against_the_cache():
    run("augment data/train --kind acoustic")
    train, rng = training_set("cm", "training.augment.acoustic=0.3"), np.random.default_rng(0)
    for row in (0, 47):
        drawn = Counter(train.draw_version(row, rng) for _ in range(1000))
        assert sorted(drawn) == train.versions(row)
        assert drawn[Version(0, row)] == pytest.approx(700, abs=50)
        assert all(train.folders[0].data[row].id in train.name_of(version) for version in drawn)
    assert len(rows_that_fit(train, entries=21, seed=0)) == 10


def test_warm_up_takes_a_random_stretch_of_each_cached_window():
    np.save("entry.npy", np.arange(10).reshape(1, 10, 1))
    examples = CachedExamples(training_set("cm"), np.array([0]), [{0: Path("entry.npy")}], crop=0.8)
    rng = np.random.default_rng(0)
    stretches = {tuple(examples.draw(0, rng).values.ravel()) for _ in range(50)}
    assert stretches == {tuple(range(start, start + 8)) for start in range(3)}


def test_drawn_trials_accept_only_another_bona_fide_utterance_of_the_same_speaker():
    train, rng = training_set("sasv"), np.random.default_rng(0)
    ids, row_numbers = train.folders[0].data.ids.to_pylist(), np.arange(48)[:, None]
    examples = TrialExamples(train, asv=row_numbers, cm=-row_numbers)
    targets = against_itself = 0
    for test in [*range(48)] * 20:
        example = examples.draw(test, rng)
        enrolment, test_asv, test_cm = example.values
        assert (test_asv, test_cm) == (test, -test) and ids[enrolment].startswith("a00")
        same_speaker = speaker_of(ids[enrolment]) == speaker_of(ids[test])
        if ids[test].startswith("a00"):
            assert example.rejected != same_speaker
            targets += same_speaker
            against_itself += enrolment == test
        else:
            assert example.rejected and same_speaker
    assert against_itself < 25  # only a random enrolment can be the test itself
    assert targets / (32 * 20) == pytest.approx(1 / 2 + 1 / 16, abs=0.05)  # a random enrolment may be the speaker's
