"""Two ranks under torchrun, joined by gloo on the loopback interface."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from sasvkit.kaldi.ark import read_vectors
from tests.support import lines, run, shell, write

TORCHRUN = "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
WATCHED = """
import os
from safetensors.torch import save_file
from sasvkit.cli import main
from sasvkit.training.loop import Trainer

rank, step, names = os.environ["RANK"], Trainer._step, []

def watched(self, model, optimiser, phase, batch):
    if rank == os.environ.get("FAILING") and self.state.progress.step == 1:
        raise OSError("this rank's disk is gone")
    loss = step(self, model, optimiser, phase, batch)
    save_file({name: value.detach() for name, value in self.learner.named_parameters()}, f"rank{rank}")
    print(*batch.names, file=open(f"heard{rank}", "a"))
    return loss

Trainer._step = watched
main()
"""


@pytest.fixture
def training(prepared, config):
    short = "--set training.epochs=1 --set training.warmup.epochs=2"
    return f"{TORCHRUN} {write('watched.py', WATCHED)} train-branch --config {config} {short}"


def test_ranks_hear_different_audio_and_keep_identical_weights(training):
    shell(f"{training} --branch asv")
    np.testing.assert_equal(load_file("rank0"), load_file("rank1"))
    first, second = (set(" ".join(lines(f"heard{rank}")[:2]).split()) for rank in range(2))
    assert len(first) == len(second) == 16 and not first & second
    assert Path("exp/asv/weights.safetensors").exists()


@pytest.mark.slow
def test_one_failing_rank_stops_all_and_five_utterances_train_over_two(training):
    write("data/train/wav.scp", *lines("data/train/wav.scp")[::10])
    assert "disk is gone" in shell(f"{training} --branch cm", code=1, FAILING="1").err
    assert not Path("exp/cm/weights.safetensors").exists()
    shell(f"{training} --branch cm")
    np.testing.assert_equal(load_file("rank0"), load_file("rank1"))


def test_extraction_over_ranks_equals_one_process(finished):
    run("extract --branch asv data/eval")
    ids, expected = read_vectors(Path("exp/asv/eval/embeddings.scp"))
    shutil.rmtree("exp/asv/eval")
    shell(f"{TORCHRUN} -m sasvkit extract --branch asv data/eval")
    found = read_vectors(Path("exp/asv/eval/embeddings.scp"))
    assert found[0] == ids
    np.testing.assert_allclose(found[1], expected, atol=1e-5)
