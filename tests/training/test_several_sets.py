"""Training on several sets with weights, and validating on several."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sasvkit.audio.windows import Windowing
from sasvkit.base.config_file import load_config
from sasvkit.base.parallel import WHOLE, Shard
from sasvkit.training.batches import Epoch, weighted_draws
from sasvkit.training.examples import AudioExamples
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.warmup import CachedExamples, rows_that_fit
from sasvkit.training.weighted_sets import WeightedPath, read_sets
from tests.support import lines, refusal, run, save, voice, write
from tests.training.support import kill_after, record, weights

SETS = "--train data/train:0.5 --train data/fakes:3 --dev data/dev --dev data/eval:3"


@pytest.fixture(autouse=True)
def _further_sets(prepared):
    """data/train has 32 bona fide and 16 spoofed clips, `twin` the same ids and speakers, and `fakes` 4 spoofs."""
    for take in range(4):
        save(f"fakes/{take}.flac", voice(take, 99, spoofed=True))
    run("prepare-data cm-folder fakes --label spoof")
    shutil.copytree("data/train", "data/twin")


def training_set(task, sets, *settings):
    train, _ = read_sets([WeightedPath.parse(f"data/{text}") for text in sets.split()], [], False, None)
    return TrainingSet(train, load_config(task, None, settings))


def heard(examples, shard=WHOLE):
    batches = Epoch(examples, None, 2, shard, [0]).batches(start=0, workers=0, pinned=False)
    return [name for batch in batches for name in batch.names]


def by_set(names):
    return Counter(name.partition(": ")[0] for name in names)


def test_fractional_weights_are_met_over_the_epochs():
    wanted = np.repeat([0.25, 1, 2.5], 8)
    epochs = [weighted_draws(wanted, np.random.default_rng(seed)) for seed in range(400)]
    counts = np.array([np.bincount(draws, minlength=24) for draws in epochs])
    assert (abs(counts - wanted) < 1).all() and (counts.sum(axis=1) == 30).all()
    np.testing.assert_allclose(counts.mean(axis=0), wanted, atol=0.08)


def test_the_ranks_together_draw_each_utterance_as_often_as_its_weight():
    examples = AudioExamples(training_set("cm", "train:0.5 fakes:3"), Windowing(8000))
    names = heard(examples, Shard(0, 2)) + heard(examples, Shard(1, 2))
    assert by_set(names) == {"train": 24, "fakes": 12}
    assert all(count == (3 if name.startswith("fakes") else 1) for name, count in Counter(names).items())


@pytest.mark.parametrize(("entries", "expected"), [(52, {"train": 48, "fakes": 12}), (26, {"train": 24, "fakes": 6})])
def test_the_warm_up_keeps_the_shares_when_the_cache_holds_only_a_part(entries, expected):
    np.save("entry.npy", np.zeros((1, 4, 1)))
    train = training_set("cm", "train fakes:3")
    paths = [dict.fromkeys(range(count), Path("entry.npy")) for count in (48, 4)]
    assert by_set(heard(CachedExamples(train, rows_that_fit(train, entries, seed=0), paths, crop=1))) == expected


def test_the_classes_are_balanced_as_they_are_drawn():
    assert training_set("cm", "train:0.5 fakes:3").balanced_weights() == ((8 + 12) / 16, 1)


def test_sets_that_use_the_same_names_keep_their_own_speakers_and_copies():
    for name in ("train", "twin"):
        run(f"augment data/{name} --kind noise")
    train, rng = training_set("sasv", "train twin", "training.augment.noise=1"), np.random.default_rng(0)
    assert set(train.claimed_speakers[:48]) == set(range(8)) and set(train.claimed_speakers[48:]) == set(range(8, 16))
    first_id = lines("data/train/wav.scp")[0].split()[0]
    for row, name in [(0, "train"), (48, "twin")]:
        version = train.draw_version(row, rng)
        assert train.folders[version.folder].data.path == Path(f"data/{name}_noise")
        assert train.name_of(version) == f"{name}: {first_id}-noise1"


def test_unusable_audio_is_counted_in_each_set_that_has_the_id(train):
    for name in ("train", "twin"):
        first, *others = lines(f"data/{name}/wav.scp")
        write(f"data/{name}/wav.scp", f"{first.split()[0]} gone.flac", *others)
    assert "2 of 114" in refusal(train(), "--train data/train --train data/twin --set training.max_skipped=0.001")


def test_a_killed_run_resumes_with_its_sets_and_weights(train):
    run(train(), SETS, "--exp whole")
    kill_after(7, f"{train()} {SETS}")
    assert "other train or dev lists or weights" in refusal(train(), SETS.replace("fakes:3", "fakes:2"))
    kill_after(12, train())  # in the prompted phase
    run(train())
    np.testing.assert_equal(weights(), weights("whole"))
    parts = [(part.name, part.utterances, part.spoofed, part.weight) for part in record().data.parts]
    assert parts == [("train", 48, 16, 0.5), ("fakes", 4, 4, 3)]
    for result, line in zip(record().history, lines("exp/cm/train.log"), strict=True):
        assert result.dev_eer == pytest.approx((result.dev_eers["dev"] + 3 * result.dev_eers["eval"]) / 4)
        assert f"eval {result.dev_eers['eval']:.2%}" in line
    assert "already trained" in run(train()).err
    assert "other train or dev lists or weights" in refusal(train(), "--dev data/dev")


def test_speaker_and_embedding_fusion_branches_train_on_several_sets(train):
    sets = f"{SETS} --train data/twin:0.25 --set training.epochs=1 --set training.warmup.epochs=0"
    for branch in ("asv", "cm"):
        run(train(branch), sets)
    run(train("sasv"), sets, "--set model.head=embedding-fusion")
    assert [part.speakers for part in record(branch="asv").data.parts] == [8, 0, 8]
    assert record(branch="sasv").data.utterances == 100
    assert list(record(branch="sasv").best.dev_eers) == ["dev", "eval"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[(f"--train data/train:{weight}", "number above 0") for weight in ("0", "-1", "nan", "1e9", "0,5", "")],
        ("--train data/train --train data/../data/train:2", "twice"),
        ("--train data/fakes", "both bona fide and spoofed"),
        ("--dev data/dev --dev data/fakes", "data/fakes needs both"),
    ],
)
def test_mistakes_are_named(train, options, message):
    assert message in refusal(train(), options)
