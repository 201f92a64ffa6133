import numpy as np
import pytest
from safetensors.numpy import load_file

from sasvkit.training.audio_phases import AudioPhases
from sasvkit.training.dev_set import DevResult
from sasvkit.training.loop import Trainer
from tests.support import run
from tests.training.support import kill_after, record, weights


@pytest.mark.parametrize(("count", "epochs"), [(2, [2, 4]), pytest.param(9, [1, 2, 3, 4], marks=pytest.mark.slow)])
def test_the_branch_is_the_mean_of_its_best_epochs_across_a_kill(train, monkeypatch, count, epochs):
    dev_eers, after_epoch, end_epoch = iter([0.3, 0.1, 0.4, 0.2, 0.15]), [], Trainer._end_epoch

    def note(trainer, *arguments, **options):
        after_epoch.append({name: value.numpy().copy() for name, value in trainer.learner.state_dict().items()})
        end_epoch(trainer, *arguments, **options)

    monkeypatch.setattr(Trainer, "_end_epoch", note)
    monkeypatch.setattr(AudioPhases, "_validate", lambda *_: DevResult(next(dev_eers), 1.0))
    command = f"{train('asv')} --set training.warmup.epochs=0 --set training.epochs=4 --set training.epoch_size=8"
    command += f" --set training.average={count}"
    kill_after(3, command)
    assert "dev EER 15.00%" in run(command).err.splitlines()[-1]

    stored = {f"branch.{name}": value for name, value in weights(branch="asv").items()}
    stored |= {f"objective.{name}": value for name, value in load_file("exp/asv/loss.safetensors").items()}
    assert stored.keys() == after_epoch[0].keys()
    for name, value in stored.items():
        mean = np.mean([after_epoch[epoch - 1][name] for epoch in epochs], axis=0)
        np.testing.assert_allclose(value, after_epoch[1][name] if "num_batches" in name else mean, atol=1e-6)
    assert (record(branch="asv").best.epoch, record(branch="asv").average.epochs) == (2, epochs)
