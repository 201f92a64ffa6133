from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from sasvkit.experiment.folder import Experiment
from sasvkit.training.loop import Trainer
from tests.support import attempt, run
from tests.training.support import kill_after


def curves(folder="exp/cm"):
    """Each tag's (step, value) pairs, read with no purging, so that any duplicate shows."""
    found = defaultdict(list)
    for path in sorted(Path(folder).glob("events.out.tfevents.*")):
        for event in LegacyEventFileLoader(str(path)).Load():
            for value in event.summary.value:
                found[value.tag].append((event.step, value.simple_value))
    return {tag: np.array(sorted(points)) for tag, points in found.items()}


def test_curves_and_history_hold_each_step_once_after_a_kill(train, monkeypatch):
    seen, adamw_step = [], torch.optim.AdamW.step

    def note(adamw):
        gradients = [torch.cat([weight.grad.flatten() for weight in group["params"]]) for group in adamw.param_groups]
        seen.append((adamw.param_groups[0]["lr"], torch.cat(gradients).norm().item(), gradients[-1].norm().item()))
        adamw_step(adamw)

    monkeypatch.setattr(torch.optim.AdamW, "step", note)
    # The only checkpoints are those after an epoch, so steps 7 to 9 are taken twice.
    command = f"{train()} --set training.warmup.epochs=1 --set training.epochs=1 --set training.clip_norm=1e9"
    kill_after(9, f"{command} --set runtime.checkpoint_seconds=1000")
    assert curves()["train/loss"][-1, 0] == 9
    run(command)
    rates, norms, prompt_norms = np.array(seen[:6] + seen[9:]).T

    found, steps = curves(), np.arange(1, 13)
    np.testing.assert_allclose(found["lr/head"], np.c_[steps, rates], rtol=1e-5)
    np.testing.assert_allclose(found["gradient_norm/all"], np.c_[steps, norms], rtol=1e-4)
    np.testing.assert_allclose(found["gradient_norm/prompts"], np.c_[steps, prompt_norms][6:], rtol=1e-4)
    warmup, main = Experiment(Path("exp")).branch("cm").summary.history
    np.testing.assert_allclose(found["dev/loss"], [[6, warmup.dev_loss], [12, main.dev_loss]], rtol=1e-5)
    np.testing.assert_allclose(found["dev/eer"], [[6, warmup.dev_eer], [12, main.dev_eer]], rtol=1e-5)
    assert (warmup.step, main.step, warmup.prompt_gradient_norm) == (6, 12, None)
    means = [values[6:].mean() for values in (found["train/loss"][:, 1], rates, norms, prompt_norms)]
    assert [main.loss, main.lr, main.gradient_norm, main.prompt_gradient_norm] == pytest.approx(means, rel=1e-4)
    assert main.clips_per_second == pytest.approx(6 / (1 / found["train/clips_per_second"][6:, 1]).sum(), rel=1e-4)


@pytest.mark.slow
def test_a_kill_after_validation_and_a_new_run_leave_no_duplicates(train, monkeypatch):
    def die_after_validation(trainer, *arguments, **options):
        end_epoch(trainer, *arguments, **options)
        raise KeyboardInterrupt

    end_epoch = Trainer._end_epoch
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_end_epoch", die_after_validation)
        attempt(train())
    run(train())
    assert curves()["dev/eer"][:, 0].tolist() == [6, 12, 18, 24]
    run(train(), "--overwrite --set training.epochs=1")
    assert curves()["train/loss"][:, 0].tolist() == [*range(1, 19)]
