import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from sasvkit.base.storage import locked
from sasvkit.experiment.folder import Experiment
from sasvkit.models.losses import Objective
from sasvkit.training import run as running
from sasvkit.training.loop import Trainer, schedule
from tests.support import lines, refusal, run, save, voice, write

pytestmark = pytest.mark.usefixtures("prepared")
SHORT = "--set training.epochs=2 --set training.warmup.epochs=2 --set runtime.checkpoint_seconds=0"


class Killed(BaseException):
    pass


@pytest.fixture
def train(config):
    return lambda branch="cm": f"train-branch --branch {branch} --config {config} {SHORT}"


def weights(exp="exp", branch="cm"):
    return load_file(f"{exp}/{branch}/weights.safetensors")


def kill_after(monkeypatch, steps, command):
    original = Trainer._step

    def step(self, *arguments):
        if self.state.progress.step == steps:
            raise Killed
        return original(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Trainer, "_step", step)
        run(command)


def keep(count, folder="data/train"):
    """Both classes and several speakers stay."""
    write(f"{folder}/wav.scp", *sorted(lines(f"{folder}/wav.scp"), key=lambda line: line.split()[0][::-1])[:count])


@pytest.mark.parametrize("branch", ["asv", "cm"])
def test_a_run_resumed_mid_epoch_ends_with_the_same_weights(train, branch, monkeypatch):
    run(train(branch), "--exp whole")
    for steps in (3, 9, 14):
        kill_after(monkeypatch, steps, train(branch))
    assert "after step 14" in run(train(branch), "--set runtime.workers=1").err
    np.testing.assert_equal(weights("exp", branch), weights("whole", branch))
    assert lines(f"exp/{branch}/train.log") == lines(f"whole/{branch}/train.log")


def test_training_moves_prompts_but_neither_the_backbone_nor_another_branch(train, monkeypatch):
    run(train("asv"))
    other, loaded, original = Path("exp/asv/weights.safetensors").read_bytes(), [], running.load_backbone

    def load(*arguments):
        backbone = original(*arguments)
        loaded.append((backbone, {name: value.clone() for name, value in backbone.state_dict().items()}))
        return backbone

    monkeypatch.setattr(running, "load_backbone", load)
    run(train())
    [(backbone, before)] = loaded
    assert all(torch.equal(value, before[name]) for name, value in backbone.state_dict().items())
    assert not backbone.training and Path("exp/asv/weights.safetensors").read_bytes() == other
    assert {name.split(".")[0] for name in weights()} == {"prompts", "fusion", "head", "classifier"}
    run(train(), "--exp still --set training.prompt_lr=1e-30")
    for name in ("prompts.wavelet", "prompts.regular"):
        assert (np.abs(weights()[name] - weights("still")[name]).max(axis=(1, 2)) > 1e-3).all()


def test_the_best_epoch_is_kept_and_dev_loss_breaks_ties(train, monkeypatch):
    results, states = iter([(0.2, 0.1), (0.1, 0.5), (0.1, 0.4), (0.1, 0.6)]), []
    original = Trainer._end_epoch

    def end_epoch(self, phase, competes):
        phase.validate = lambda: next(results)
        original(self, phase, competes)
        states.append(self.learner.branch.classifier.bias.tolist())

    monkeypatch.setattr(Trainer, "_end_epoch", end_epoch)
    run(train(), "--set training.warmup.epochs=0 --set training.epochs=4")
    assert weights()["classifier.bias"].tolist() == states[2] != states[3]


def test_the_schedule_is_a_cosine_to_a_hundredth():
    weight = torch.zeros(1, requires_grad=True)
    oracle = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser := torch.optim.SGD([weight], 1), 10, 0.01)
    for step in range(10):
        assert schedule(step / 10, 0, 0.01) == pytest.approx(oracle.get_last_lr()[0])
        optimiser.step()
        oracle.step()


def test_other_settings_never_replace_a_branch_unasked(train, monkeypatch):
    kill_after(monkeypatch, 2, train())
    assert "unfinished run with another config" in refusal(train(), "--set training.seed=1")
    run(train())
    before = weights()
    assert "already trained" in run(train()).err
    assert "training.seed was 0" in refusal(train(), "--set training.seed=1")
    kill_after(monkeypatch, 2, f"{train()} --set training.seed=1 --overwrite")
    np.testing.assert_equal(weights(), before)
    assert Experiment(Path("exp")).branch("cm").config.training.seed == 0


@pytest.mark.parametrize("count", [17, 9])
def test_any_number_of_utterances_trains(train, count):
    keep(count)
    run(train(), "--set training.batch_size=16 --set training.warmup.batch_size=16")
    assert Experiment(Path("exp")).branch("cm").summary.data.utterances == count


@pytest.mark.parametrize("warmup", [0, 1])
def test_bad_audio_is_skipped_and_listed_up_to_a_share(train, warmup):
    entries = [line.split() for line in lines("data/train/wav.scp")]
    os.truncate(cut := save("cut.flac", voice(0, 0)), cut.stat().st_size // 2)
    entries[0][1], entries[40][1] = str(cut), "gone.flac"
    write("data/train/wav.scp", *map(" ".join, entries))
    assert "training.max_skipped" in refusal(train(), f"--set training.warmup.epochs={warmup}")
    run(train(), f"--overwrite --set training.warmup.epochs={warmup} --set training.max_skipped=0.05")
    assert [line.split()[0] for line in lines("exp/cm/skipped.txt")] == [entries[0][0], entries[40][0]]


def test_a_non_finite_loss_stops_with_the_step_and_the_utterances(train, monkeypatch):
    factors, original = iter([1, 1, np.nan]), Objective.forward
    monkeypatch.setattr(Objective, "forward", lambda *arguments: original(*arguments) * next(factors))
    said = refusal(train())
    assert "at step 3" in said and said.count(".flac") == 8
    assert all(np.isfinite(array).all() for array in load_file("exp/cm/checkpoint.safetensors").values())


def test_a_full_disk_leaves_the_last_checkpoint_whole(train, monkeypatch):
    run(train(), "--exp whole")
    kill_after(monkeypatch, 5, train())
    before = Path("exp/cm/checkpoint.safetensors").read_bytes()

    def write_half(path, data):
        with open(path, "wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        assert "No space left" in refusal(train())
    assert Path("exp/cm/checkpoint.safetensors").read_bytes() == before and not list(Path("exp/cm").glob("*.tmp"))
    run(train())
    np.testing.assert_equal(weights(), weights("whole"))


def test_a_second_trainer_is_refused(train):
    with locked(Path("exp/cm")):
        assert "another process" in refusal(train())


@pytest.mark.parametrize("setting", ["runtime.gradient_checkpointing=true", "runtime.workers=1"])
def test_runtime_settings_do_not_change_the_result(train, setting):
    run(train(), "--exp plain")
    run(train(), "--set", setting)
    np.testing.assert_allclose(weights()["prompts.regular"], weights("plain")["prompts.regular"], atol=1e-5)


def test_bf16_training_keeps_fp32_weights(train):
    run(train(), "--set runtime.precision=bf16 --set model.shared_layers=1")
    assert weights()["prompts.regular"].shape == (2, 15, 32)
    assert {array.dtype.name for array in weights().values()} == {"float32", "int64"}


def test_the_warm_up_cache_keeps_to_its_size_and_is_shared(train):
    run(train(), "--set training.warmup.cache_gb=0.0002")
    entries = list(Path("exp/cache").glob("*/*.npy"))
    assert 18 < len(entries) < 66 and sum(np.load(path).nbytes for path in entries) <= 200_000
    run(train(), "--overwrite")
    run(train("asv"))
    assert len(list(Path("exp/cache").glob("*/*.npy"))) == 66


def test_missing_labels_and_devices_are_explained(train):
    assert "torch sees" in refusal(train(), "--device cuda:9")
    assert "needs --task" in refusal(train("second"))
    shutil.move("data/train/utt2label", "kept")
    assert "both bona fide and spoofed" in refusal(train())
