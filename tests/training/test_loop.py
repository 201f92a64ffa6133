import math
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from sasvkit.models.losses import Objective
from sasvkit.training import run as running
from sasvkit.training.audio_phases import AudioPhases
from sasvkit.training.dev_set import DevResult
from sasvkit.training.learner import Learner
from sasvkit.training.optimiser import schedule
from tests.support import refusal, run
from tests.training.support import record, weights


def test_the_schedule_is_a_cosine_to_a_hundredth():
    optimiser = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    oracle = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, T_max=10, eta_min=0.01)
    for step in range(10):
        assert schedule(step / 10, ramp=0, final=0.01) == pytest.approx(oracle.get_last_lr()[0])
        optimiser.step()
        oracle.step()


def test_the_ramp_rises_in_a_line_before_the_cosine():
    shares = [schedule(done, ramp=0.2, final=0.1) for done in (0, 0.05, 0.2, 0.6, 1)]
    assert shares == pytest.approx([0.1, 0.325, 1, 0.55, 0.1])


def test_each_step_has_the_scheduled_rates_the_decay_and_a_clipped_gradient(train, monkeypatch):
    rates, norms, adamw_step = [], [], torch.optim.AdamW.step

    def note(adamw):
        assert {group["weight_decay"] for group in adamw.param_groups} == {1e-4}
        rates.append([group["lr"] for group in adamw.param_groups])
        gradients = [weight.grad for group in adamw.param_groups for weight in group["params"]]
        norms.append(torch.nn.utils.get_total_norm(gradients).item())
        adamw_step(adamw)

    monkeypatch.setattr(torch.optim.AdamW, "step", note)
    run(train(), "--set training.prompt_lr=0.03 --set training.clip_norm=0.01")
    warmup = [[1e-2 * schedule(step / 12, 0.2, 0.01)] for step in range(12)]
    main = np.outer([schedule(step / 12, 0, 0.01) for step in range(12)], [3e-3, 0.03])
    np.testing.assert_allclose(rates[:12], warmup)
    np.testing.assert_allclose(rates[12:], main)
    assert norms == pytest.approx([0.01] * 24, rel=1e-3)


def test_the_warm_ups_own_decay_does_not_reach_the_later_epochs(train, monkeypatch):
    decays = []
    monkeypatch.setattr(torch.optim.AdamW, "step", lambda adamw: decays.append(adamw.defaults["weight_decay"]))
    run(train(), "--set training.warmup.weight_decay=30")
    assert decays == [30] * 12 + [1e-4] * 12


def test_a_step_starts_from_no_gradient_in_training_mode_and_an_epoch_logs_the_mean_loss(train, monkeypatch):
    losses, leftovers, forward = [], [], Learner.forward

    def note(learner, *arguments):
        loss = forward(learner, *arguments)
        assert learner.branch.training
        losses.append(loss.item())
        loss.register_hook(lambda _: leftovers.append(learner.branch.classifier.weight.grad))
        return loss

    monkeypatch.setattr(Learner, "forward", note)
    run(train())
    assert leftovers == [None] * 24
    assert [epoch.loss for epoch in record().history] == pytest.approx(np.reshape(losses, (4, 6)).mean(axis=1))


@pytest.mark.parametrize("phase", ["training.epochs=0", "training.warmup.epochs=0"])
def test_the_dev_loss_is_that_of_the_stored_branch(train, phase):
    run(train(), "--set audio.window=16000 --set", phase)  # every clip fits one window
    run("extract --branch cm data/dev")
    scores = dict(np.loadtxt("exp/cm/dev/utt2score", str))
    bona_fide = [math.log1p(math.exp(-float(score))) for name, score in scores.items() if name.startswith("a00")]
    spoofs = [math.log1p(math.exp(float(score))) for name, score in scores.items() if not name.startswith("a00")]
    assert record().best.dev_loss == pytest.approx((np.mean(bona_fide) + np.mean(spoofs)) / 2, rel=2e-3)


def test_the_last_phases_best_epoch_is_kept_and_the_dev_loss_breaks_ties(train, monkeypatch):
    results = iter([(0.0, 0.0), (0.2, 0.1), (0.1, 0.5), (0.1, 0.4), (0.1, 0.6)])  # the first is the warm-up's
    biases = []

    def validate(phases, *_):
        biases.append(phases.network.classifier.bias.tolist())
        return DevResult(*next(results))

    monkeypatch.setattr(AudioPhases, "_validate", validate)
    run(train(), "--set training.warmup.epochs=1 --set training.epochs=4")
    assert weights()["classifier.bias"].tolist() == biases[3] != biases[4]


def test_a_non_finite_loss_stops_with_the_step_and_the_utterances(train, monkeypatch):
    factors, forward = iter([1, 1, np.nan]), Objective.forward
    monkeypatch.setattr(Objective, "forward", lambda *arguments: forward(*arguments) * next(factors))
    message = refusal(train())
    assert "at step 3" in message and message.count(".flac") == 8
    assert all(np.isfinite(array).all() for array in load_file("exp/cm/checkpoint.safetensors").values())


def test_a_non_finite_dev_loss_stops_the_run(train, monkeypatch):
    monkeypatch.setattr(AudioPhases, "_validate", lambda *_: DevResult(0.0, math.nan))
    assert "the dev loss is not finite after step 6" in refusal(train())


def test_training_moves_prompts_but_neither_the_backbone_nor_another_branch(train, monkeypatch):
    run(train("asv"))
    other_branch = Path("exp/asv/weights.safetensors").read_bytes()
    loaded, load_backbone = [], running.load_backbone

    def load_and_keep(*arguments):
        backbone = load_backbone(*arguments)
        loaded.append((backbone, {name: value.clone() for name, value in backbone.state_dict().items()}))
        return backbone

    monkeypatch.setattr(running, "load_backbone", load_and_keep)
    run(train())
    [(backbone, before)] = loaded
    torch.testing.assert_close(backbone.state_dict(), before, atol=0, rtol=0)
    assert not backbone.training
    assert Path("exp/asv/weights.safetensors").read_bytes() == other_branch
    assert {name.split(".")[0] for name in weights()} == {"prompts", "fusion", "head", "classifier"}

    run(train(), "--exp still --set training.prompt_lr=1e-30")
    for name in ("prompts.wavelet", "prompts.regular"):
        movement_by_layer = np.abs(weights()[name] - weights("still")[name]).max(axis=(1, 2))
        assert (movement_by_layer > 1e-3).all()


@pytest.mark.parametrize("setting", ["runtime.gradient_checkpointing=true", "runtime.workers=1"])
def test_runtime_settings_do_not_change_the_result(train, setting):
    run(train(), "--exp plain")
    run(train(), "--set", setting)
    np.testing.assert_allclose(weights()["prompts.regular"], weights("plain")["prompts.regular"], atol=1e-5)


def test_bf16_training_keeps_fp32_weights(train):
    run(train(), "--set runtime.precision=bf16 --set model.shared_layers=1")
    assert weights()["prompts.regular"].shape == (2, 15, 32)
    assert {array.dtype.name for array in weights().values()} == {"float32", "int64"}
