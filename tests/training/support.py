"""What the tests of training share."""

from pathlib import Path

import pytest
from safetensors.numpy import load_file

from sasvkit.base.records import TrainedRecord
from sasvkit.kaldi.ark import read_ark
from sasvkit.training.loop import Trainer
from tests.support import run


class Killed(BaseException):
    pass


def weights(exp="exp", branch="cm"):
    return load_file(f"{exp}/{branch}/weights.safetensors")


def record(exp="exp", branch="cm"):
    return TrainedRecord.read_header(Path(f"{exp}/{branch}/weights.safetensors"))


def kill_after(steps, command):
    """Run the command until the branch has taken so many steps in all."""
    compute_gradients = Trainer._compute_gradients

    def or_die(trainer, *arguments):
        if trainer.progress.step == steps:
            raise Killed
        return compute_gradients(trainer, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Trainer, "_compute_gradients", or_die)
        run(command)


def embeddings(exp="exp", branch="asv", data="data/dev"):
    """By utterance id."""
    run("extract --exp", exp, "--branch", branch, data)
    return dict(read_ark(Path(exp, branch, Path(data).name, "embeddings.ark")))


def file_contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
