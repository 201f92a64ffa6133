import contextlib
import os
import shutil

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run in two processes
if not os.environ.get("SASVKIT_TEST_GPU"):  # `make test-gpu` sets it; all other tests expect the CPU's exact fp32
    os.environ["CUDA_VISIBLE_DEVICES"] = ""

import pytest
from hypothesis import settings

from tests.support import run, spoofceleb_tree, tiny_config, tiny_conformer

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SASVKIT_EXP", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / ".config"))


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return tiny_conformer(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    return spoofceleb_tree(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def config(tmp_path_factory, backbone):
    return tiny_config(tmp_path_factory.mktemp("config") / "tiny.yaml", backbone)


@pytest.fixture
def prepared(corpus):
    """The current folder has data/."""
    run("prepare-data spoofceleb", corpus)


@pytest.fixture(scope="session")
def finished_folder(tmp_path_factory, corpus, config):
    folder = tmp_path_factory.mktemp("finished")
    with contextlib.chdir(folder):
        run("prepare-data spoofceleb", corpus)
        for branch in ("asv", "cm"):
            run("train-branch --branch", branch, "--config", config, "--device cpu")
        run("score data/dev/trials data/eval/trials --device cpu")
        run("fuse")
    return folder


@pytest.fixture
def finished(finished_folder, tmp_path):
    """The current folder has data/ and a trained, scored and fused exp/."""
    shutil.copytree(finished_folder, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("cache"))
