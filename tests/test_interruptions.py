"""Each stage is killed at 20 random moments and run again; the outcome must be an undisturbed run's."""

import multiprocessing
import os
import random
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

from sasvkit.kaldi.ark import read_ark
from tests.support import run, scores

pytestmark = pytest.mark.slow
KILLS = 20
STAGES = {
    "prepare": "prepare-data spoofceleb {corpus}",
    "augment": "augment data/train --kind acoustic",
    "extract": "extract data/train data/dev",
    "train": "train-branch --branch cm --config {config} --set training.warmup.epochs=2 --set training.epochs=1 "
    "--set runtime.checkpoint_seconds=0",
    "score": "score data/dev data/eval",
    "fuse": "fuse --method llr --format asvspoof5",
    "evaluate": "evaluate --bootstrap 0 --branch asv",
}
UNDONE = {"prepare": "data", "train": "exp/cm", "score": "exp/*/*v*/", "fuse": "exp/fusion"}
# A process forked from a server that has the imports, so that the kills land in the work and not in start-up.
CONTEXT = multiprocessing.get_context("forkserver")
PRELOADED = ("training.run", "report.pages", "stages.augment", "stages.prepare_data", "stages.fuse")
CONTEXT.set_forkserver_preload(["pytest", "torch._dynamo", "scipy.optimize", *(f"sasvkit.{it}" for it in PRELOADED)])


def work(folder, command, started):
    os.chdir(folder)
    started.set()
    run(command)


def attempt(command, seconds=None):
    """How long it ran, and whether it was killed."""
    started = CONTEXT.Event()
    process = CONTEXT.Process(target=work, args=(Path.cwd(), command, started))
    process.start()
    started.wait()
    start = time.monotonic()
    process.join(seconds)
    process.kill()
    process.join()
    assert process.exitcode in (0, -9)
    return time.monotonic() - start, process.exitcode == -9


def outputs():
    """Embeddings and scores are compared as numbers, since another batching rounds differently."""
    exact, close = {}, {}
    for path in [*Path("data").rglob("[!.]*"), *Path("exp").rglob("[!.]*")]:
        if path.name in ("scores", "utt2score"):
            close[path] = scores(path)
        elif path.name == "embeddings.ark":
            close[path] = np.array([vector for _, vector in read_ark(path)])
        elif path.name == "speed.json" or path.name.startswith("events."):
            continue  # they hold times
        elif path.is_file() and "cache" not in path.parts and path.name not in ("embeddings.index", "scores.json"):
            exact[path] = path.read_bytes()
    return exact, close


@pytest.mark.parametrize("stage", STAGES)
def test_a_killed_stage_ends_as_an_undisturbed_one(stage, finished, corpus, config):
    command, rng = STAGES[stage].format(corpus=corpus, config=config), random.Random(0)
    for path in list(Path().glob(UNDONE.get(stage, "nothing"))):
        shutil.rmtree(path)
    Path("data").mkdir(exist_ok=True)
    for name in ("data", "exp"):
        shutil.copytree(name, f"start/{name}")
    duration, _ = attempt(command)
    exact, close = outputs()
    kills = 0
    while kills < KILLS:
        for name in ("data", "exp"):
            shutil.rmtree(name)
            shutil.copytree(f"start/{name}", name)
        kills += sum(attempt(command, rng.uniform(0, duration))[1] for _ in range(2))
        run(command)
        found = outputs()
        assert [path for path in exact | found[0] if exact.get(path) != found[0].get(path)] == []
        assert found[1].keys() == close.keys()
        for path, values in close.items():
            np.testing.assert_allclose(found[1][path], values, atol=1e-4)
