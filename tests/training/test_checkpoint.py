import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from sasvkit.training.audio_phases import AudioPhases
from sasvkit.training.dev_set import DevResult
from sasvkit.training.loop import Trainer
from tests.support import ROOT, lines, refusal, run, tiny_conformer, write
from tests.training.support import kill_after, record, weights

CHECKPOINT = Path("exp/cm/checkpoint.safetensors")


@pytest.fixture
def steps(monkeypatch):
    """For each step: its utterances, random state, learning rates, and the weights and moments that it leaves."""
    taken = []
    compute_gradients, adamw_step = Trainer._compute_gradients, torch.optim.AdamW.step

    def note_batch(trainer, model, phase, batch):
        taken.append({"utterances": batch.names, "random state": torch.get_rng_state().numpy()})
        return compute_gradients(trainer, model, phase, batch)

    def note_update(adamw):
        adamw_step(adamw)
        taken[-1]["rates"] = [group["lr"] for group in adamw.param_groups]
        trained = [weight for group in adamw.param_groups for weight in group["params"]]
        for number, weight in enumerate(trained):
            state = {"weight": weight.detach(), **adamw.state[weight]}
            taken[-1][number] = {name: tensor.numpy().copy() for name, tensor in state.items()}

    monkeypatch.setattr(Trainer, "_compute_gradients", note_batch)
    monkeypatch.setattr(torch.optim.AdamW, "step", note_update)
    return taken


@pytest.mark.parametrize(("branch", "epoch_steps"), [("asv", 4), ("cm", 6)])
def test_a_resumed_run_takes_exactly_the_steps_of_an_undisturbed_one(train, branch, epoch_steps, steps):
    run(train(branch), "--exp whole")
    undisturbed = steps.copy()
    steps.clear()
    assert len(undisturbed) == 4 * epoch_steps
    # Within the warm-up, at the end of its first epoch, at its end, and within each epoch that follows.
    for step in (3, epoch_steps, 2 * epoch_steps, 2 * epoch_steps + 1, 4 * epoch_steps - 2):
        kill_after(step, train(branch))
    assert f"after step {step}" in run(train(branch), "--set runtime.workers=1").err
    np.testing.assert_equal(steps, undisturbed)
    np.testing.assert_equal(weights("exp", branch), weights("whole", branch))
    assert record("exp", branch) == record("whole", branch)
    assert lines(f"exp/{branch}/train.log") == lines(f"whole/{branch}/train.log")
    assert not Path(f"exp/{branch}/checkpoint.safetensors").exists()


def test_each_step_has_its_own_random_state_and_each_phase_new_moments(train, steps):
    kill_after(3, train())
    run(train())
    assert len({step["random state"].tobytes() for step in steps}) == 24
    assert [int(step[0]["step"]) for step in steps] == [*range(1, 13)] * 2  # AdamW's count of its steps


def test_the_best_epoch_before_a_kill_is_still_the_best_after_it(train, monkeypatch):
    command = f"{train()} --set training.warmup.epochs=0"
    dev_eers = iter([0.1, 0.2, 0.1, 0.2])
    monkeypatch.setattr(AudioPhases, "_validate", lambda *_: DevResult(next(dev_eers), 1.0))
    run(command, "--exp whole")
    kill_after(8, command)
    run(command)
    assert record().best.epoch == 1
    np.testing.assert_equal(weights(), weights("whole"))


def test_a_finished_warm_up_needs_its_cache_no_more(train):
    kill_after(12, train())
    shutil.rmtree("exp/cache")
    run(train())
    assert not Path("exp/cache").exists()


def test_utterances_skipped_before_a_kill_stay_counted(train):
    entries = lines("data/train/wav.scp")
    name = entries[0].split()[0]
    write("data/train/wav.scp", f"{name} {write('noise.flac', 'no audio')}", *entries[1:])
    kill_after(12, train())
    resumed = run(train())
    assert "Skipped" not in resumed.err
    assert [line.split()[0] for line in lines("exp/cm/skipped.txt")] == [name]


def test_a_format_1_checkpoint_goes_on_as_it_did_in_its_release(prepared):
    shutil.copytree(ROOT / "tests/stored/1", ".", dirs_exist_ok=True)
    assert "after step 45" in run("train-branch --branch asv --exp unfinished --config tiny.yaml").err
    losses = [epoch.loss for epoch in record("unfinished", "asv").history[-3:]]
    assert losses == pytest.approx([0.842037, 0.867913, 1.073553], rel=1e-3)  # from resuming it with version 0.1.0


def test_a_checkpoint_of_another_backbone_is_refused(train):
    command = f"{train()} --set model.backbone={tiny_conformer('own')}"
    kill_after(2, command)
    tiny_conformer("own", seed=1)
    assert "another backbone" in refusal(command)


def test_a_full_disk_leaves_the_last_checkpoint_whole(train, monkeypatch):
    run(train(), "--exp whole")
    kill_after(5, train())
    before = load_file(CHECKPOINT)

    def write_half(path, data):
        with open(path, "wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        assert "No space left" in refusal(train())
    np.testing.assert_equal(load_file(CHECKPOINT), before)
    assert not list(CHECKPOINT.parent.glob("*.tmp"))
    run(train())
    np.testing.assert_equal(weights(), weights("whole"))
