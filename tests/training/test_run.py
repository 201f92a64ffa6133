import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from sasvkit.base.storage import locked
from sasvkit.experiment.folder import Experiment
from sasvkit.models.losses import Objective
from tests.support import lines, refusal, run, save, voice, write
from tests.training.support import kill_after, record, weights


def test_other_settings_never_replace_a_branch_unasked(train):
    kill_after(2, train())
    assert "unfinished run with another config" in refusal(train(), "--set training.seed=1")
    run(train())
    before = weights()
    assert "already trained" in run(train()).err
    assert "training.seed was 0" in refusal(train(), "--set training.seed=1")
    kill_after(2, f"{train()} --set training.seed=1 --overwrite")
    np.testing.assert_equal(weights(), before)
    assert Experiment(Path("exp")).branch("cm").config.training.seed == 0


@pytest.mark.parametrize(
    ("task", "settings", "class_weights", "prototypes"),
    [("cm", "", [0.5, 1], 0), ("cm", "--set training.class_weights=[10,1]", [10, 1], 0), ("sasv", "", [0.5, 1], 8)],
)
def test_the_loss_fits_the_task_and_the_classes(train, task, settings, class_weights, prototypes, monkeypatch):
    objectives, forward = set(), Objective.forward

    def note(objective, *arguments):
        objectives.add(objective)
        return forward(objective, *arguments)

    monkeypatch.setattr(Objective, "forward", note)
    run(train(task), settings)  # the set has 32 bona fide and 16 spoofed utterances
    [objective] = objectives
    assert objective.class_weights.tolist() == class_weights
    assert record(branch=task).parameters.loss == prototypes * 16
    if prototypes:
        assert (objective.speaker_loss.margin, objective.speaker_loss.scale) == (0.3, 10)


@pytest.mark.parametrize("count", [17, 9])
def test_any_number_of_utterances_trains(train, count):
    by_the_ids_end = sorted(lines("data/train/wav.scp"), key=lambda line: line.split()[0][::-1])
    write("data/train/wav.scp", *by_the_ids_end[:count])  # that order mixes the classes and the speakers
    run(train(), "--set training.batch_size=16 --set training.warmup.batch_size=16")
    assert record().data.utterances == count


@pytest.mark.parametrize("warmup", [0, 1])
def test_bad_audio_is_skipped_and_listed_up_to_a_share(train, warmup):
    cut = save("cut.flac", voice(0, 0))
    os.truncate(cut, cut.stat().st_size // 2)
    entries = [line.split() for line in lines("data/train/wav.scp")]
    entries[0][1] = str(cut)
    entries[40][1] = "gone.flac"
    write("data/train/wav.scp", *map(" ".join, entries))
    assert "training.max_skipped" in refusal(train(), f"--set training.warmup.epochs={warmup}")
    run(train(), f"--overwrite --set training.warmup.epochs={warmup} --set training.max_skipped=0.05")
    assert [line.split()[0] for line in lines("exp/cm/skipped.txt")] == [entries[0][0], entries[40][0]]


def test_a_second_trainer_is_refused(train):
    with locked(Path("exp/cm")):
        assert "another process" in refusal(train())


def test_the_warm_up_cache_keeps_to_its_size_and_is_shared(train):
    run(train(), "--set training.warmup.cache_gb=0.0002")
    entries = list(Path("exp/cache").glob("*/*.npy"))
    assert len(entries) == 200_000 // np.load(entries[0]).nbytes
    run(train(), "--overwrite")
    run(train("asv"))
    assert len(list(Path("exp/cache").glob("*/*.npy"))) == 48 + 18  # all of train and dev, once


def test_missing_labels_and_devices_are_explained(train):
    assert "torch sees" in refusal(train(), "--device cuda:9")
    assert "needs --task" in refusal(train("second"))
    shutil.move("data/train/utt2label", "kept")
    assert "both bona fide and spoofed" in refusal(train())
