"""Several ranks, joined by gloo on the loopback interface."""

import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file

from sasvkit.base.config_file import load_config
from sasvkit.base.parallel import WHOLE, Shard
from sasvkit.base.records import BackboneInfo
from sasvkit.kaldi.ark import read_vectors
from sasvkit.models.losses import ArcFace, Objective
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import CPU
from sasvkit.training.learner import Learner
from sasvkit.training.ranks import Ranks
from tests.support import lines, run, shell, write

TORCHRUN = "torchrun --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
WATCHED = """
import os
from safetensors.torch import save_file
from sasvkit.cli import main
from sasvkit.training.loop import Trainer

rank = os.environ["RANK"]
compute_gradients = Trainer._compute_gradients

def watched(trainer, model, phase, batch):
    if rank == os.environ.get("FAILING") and trainer.progress.step == 1:
        raise OSError("this rank's disk is gone")
    save_file({name: value.detach() for name, value in trainer.learner.named_parameters()}, f"rank{rank}")
    print(*batch.names, file=open(f"heard{rank}", "a"))
    return compute_gradients(trainer, model, phase, batch)

Trainer._compute_gradients = watched
main()
"""


def step_on_16_clips(task, shard, parts=1, model="dsu: 0"):
    """The loss, gradients and running statistics after this shard's part of one batch, without dropout."""
    torch.manual_seed(0)
    config = load_config(
        task, None, [f"model={{dropout: 0, embedding: 8, prompts: {{regular: 0, wavelet: 0}}, {model}}}"]
    )
    backbone = BackboneInfo(source="", revision=None, width=8, waveform=False, fingerprints=[""] * 3)
    objective = Objective(None if task == "cm" else ArcFace(8, 3, margin=0.3, scale=30), (10, 1))
    ranks = Ranks(shard, CPU.device)
    learner = Learner(BranchNetwork(config, backbone), objective, CPU, ranks)
    # Of four ranks, the first gets three bona fide clips, the second one, and the others only spoofs.
    speakers = torch.tensor([0, 1, -1, -1, 2, -1, -1, -1, 1, -1, -1, -1, -1, -1, -1, -1])[shard.share]
    layers = torch.randn(2, 16, 5, 8)[:, shard.share]
    averaging = ranks.averaging_gradients(learner)
    noise = torch.randn(16, 1, 8)[shard.share]  # for DSU, so that each clip gets the same on whichever rank it is
    *earlier, last = [part.unbind for part in layers.chunk(parts, dim=1)]
    if shard.index:
        torch.manual_seed(shard.index)
    with mock.patch("torch.randn_like", return_value=noise):
        loss = averaging(last, speakers, (speakers < 0).long(), earlier)
    loss.backward()
    gradients = {name: weight.grad for name, weight in learner.named_parameters()}
    return {"loss": loss.detach(), **gradients, **dict(learner.branch.head.named_buffers())}


def one_of_four_ranks(rank, task, parts, model):
    store = torch.distributed.FileStore("store", 4)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=4)
    torch.save(step_on_16_clips(task, Shard(rank, 4), parts, model), f"rank{rank}")
    torch.distributed.barrier()


@pytest.mark.parametrize(
    ("task", "parts", "model"),
    [
        ("asv", 1, "head: ecapa, channels: 16"),  # with batch normalisations before its pooling
        ("cm", 1, "dsu: 1"),
        ("cm", 1, "dsu: 0.5"),  # all ranks toss one coin
        ("sasv", 2, "dsu: 0"),
    ],
)
def test_four_ranks_of_four_clips_give_the_gradient_of_one_batch_of_16(task, parts, model, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    expected = step_on_16_clips(task, WHOLE, model=model)
    torch.multiprocessing.start_processes(one_of_four_ranks, (task, parts, model), nprocs=4, start_method="fork")
    for rank in range(4):
        torch.testing.assert_close(torch.load(f"rank{rank}"), expected, atol=1e-4, rtol=1e-4)


@pytest.fixture
def training(prepared, config):
    short = "--set training.epochs=1 --set training.warmup.epochs=2"
    return f"{TORCHRUN} {write('watched.py', WATCHED)} train-branch --config {config} {short}"


@pytest.mark.slow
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


@pytest.mark.slow
def test_ranks_fine_tune_together(training, config):
    run("train-branch --exp source --branch asv --config", config, "--set training.epochs=1 --set training.unfreeze=2")
    options = "init_from=source unfreeze=1 accumulation=2 batch_size=2 average=2 epochs=2 speeds=[1.1]"
    settings = " ".join(f"--set 'training.{option}'" for option in options.split())
    assert "8 from the source, and 8 from" in shell(f"{training} --branch asv {settings}").err
    np.testing.assert_equal(load_file("rank0"), load_file("rank1"))
    assert len(list(Path("exp/asv").glob("events.*"))) == 1


@pytest.mark.slow
def test_extraction_over_ranks_equals_one_process(finished):
    run("extract --branch asv data/eval")
    ids, expected = read_vectors(Path("exp/asv/eval/embeddings.scp"))
    shutil.rmtree("exp/asv/eval")
    shell(f"{TORCHRUN} -m sasvkit extract --branch asv data/eval")
    found = read_vectors(Path("exp/asv/eval/embeddings.scp"))
    assert found[0] == ids
    np.testing.assert_allclose(found[1], expected, atol=1e-5)
