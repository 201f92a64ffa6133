import numpy as np
import pytest
import torch

from sasvkit.training.learner import Learner
from tests.support import run
from tests.training.support import kill_after, record, weights

NO_DROPOUT = "--set model.dropout=0 --set model.dsu=0 --set model.prompts.dropout=0"
ONE_EPOCH = "--set training.epochs=1 --set training.warmup.epochs=0"
IN_PARTS = "--set training.batch_size=2 --set training.accumulation=4"


@pytest.fixture
def gradients(monkeypatch):
    """Each step's gradient, as one vector. No step is taken, so rounding cannot build up."""
    found = []

    def note(adamw):
        found.append(torch.cat([weight.grad.flatten() for group in adamw.param_groups for weight in group["params"]]))

    monkeypatch.setattr(torch.optim.AdamW, "step", note)
    return found


def test_four_parts_of_two_clips_give_the_gradient_of_a_batch_of_eight(train, gradients):
    command = f"{train('sasv')} {NO_DROPOUT} {ONE_EPOCH} --set training.epoch_size=16 --set training.unfreeze=1"
    run(command, "--exp large")
    run(command, IN_PARTS)
    torch.testing.assert_close(gradients[2:], gradients[:2], atol=1e-5, rtol=1e-3)
    for name, expected in weights("large", "sasv").items():  # the running statistics among them
        np.testing.assert_allclose(weights("exp", "sasv")[name], expected, atol=1e-5)


@pytest.mark.slow
def test_computing_a_part_again_repeats_its_random_choices_and_not_its_statistics(train, gradients, monkeypatch):
    command = f"{train()} {ONE_EPOCH} {IN_PARTS} --set model.head=conformer-tcm --set model.tcm.width=16"
    run(command, "--set runtime.gradient_checkpointing=true")
    monkeypatch.setattr(Learner, "_pool_without_activations", Learner._pool)
    run(command, "--exp kept")
    torch.testing.assert_close(gradients[:6], gradients[6:])
    np.testing.assert_equal(weights(), weights("kept"))


@pytest.mark.slow
def test_only_the_last_parts_activations_are_kept(train):
    def saved_values(options):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            run(train(), ONE_EPOCH, "--set audio.window=32000 --set training.epoch_size=8", options)
        return sum(sizes)

    assert saved_values(IN_PARTS) < 0.4 * saved_values("--exp large")


@pytest.mark.slow
def test_a_run_with_every_option_resumes_exactly(train):
    options = "--set training.average=2 --set training.speeds=[0.9] --set training.unfreeze=1 --set training.epochs=3"
    command = f"{train('sasv')} {IN_PARTS} {options} --set training.spoof_loss=oc-softmax --set training.sub_centres=2"
    run(command, "--exp whole")
    for step in (3, 15, 24, 27):
        kill_after(step, command)
    run(command)
    np.testing.assert_equal(weights("exp", "sasv"), weights("whole", "sasv"))
    assert record("exp", "sasv") == record("whole", "sasv")
