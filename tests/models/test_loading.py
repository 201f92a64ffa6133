"""Backbones in every layout of files, from a folder and from a hub that is only pretended."""

import json
import os
import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from sasvkit.base.errors import SasvkitError
from sasvkit.models.loading import load_backbone
from sasvkit.models.runtime import CPU
from tests.support import tiny_conformer, tiny_wav2vec2

LAYOUTS = ["safetensors", "sharded safetensors", "bin", "sharded bin"]
COMMIT = "c" * 40


def load(source, layers=None):
    return load_backbone(str(source), None, layers, CPU)


def refusal(source):
    with pytest.raises(SasvkitError) as error:
        load(source)
    assert "\n" not in str(error.value)
    return str(error.value)


def assert_same_model(found, expected):
    assert found.info.fingerprints == expected.info.fingerprints
    torch.testing.assert_close(found.state_dict(), expected.state_dict(), atol=0, rtol=0)


def saved_as(layout, original, rename=str):
    """A copy of the model in the folder `original`, with its weights in another layout."""
    folder = Path(layout)
    folder.mkdir()
    shutil.copy(original / "config.json", folder)
    tensors = {rename(name): tensor.clone() for name, tensor in load_file(original / "model.safetensors").items()}
    stem, suffix = ("model", "safetensors") if "safetensors" in layout else ("pytorch_model", "bin")
    files = dict.fromkeys(tensors, f"{stem}.{suffix}")
    if "sharded" in layout:
        files = {name: f"{stem}-0000{1 + number % 2}-of-00002.{suffix}" for number, name in enumerate(tensors)}
        (folder / f"{stem}.{suffix}.index.json").write_text(json.dumps({"weight_map": files}))
    for file in set(files.values()):
        shard = {name: tensor for name, tensor in tensors.items() if files[name] == file}
        if suffix == "safetensors":
            save_file(shard, folder / file)
        else:
            torch.save(shard, folder / file, _use_new_zipfile_serialization="legacy" not in layout)
    return folder


class PretendHub:
    """The repository lab/model holds the files of `published`. It starts offline, with an empty cache."""

    def __init__(self, published, monkeypatch):
        self.published = published
        self.monkeypatch = monkeypatch
        repository = Path("hub/models--lab--model").resolve()
        self.snapshot = repository / "snapshots" / COMMIT
        self.snapshot.mkdir(parents=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(COMMIT)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def cache(self, *patterns):
        for pattern in patterns:
            for path in self.published.glob(pattern):
                shutil.copy(path, self.snapshot)
        return str(self.snapshot)

    def go_online(self):
        def download(_, allow_patterns, **__):
            return self.cache(*allow_patterns)

        self.monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
        self.monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: os.listdir(self.published))


@pytest.fixture(params=["conformer", "wavlm"])
def original(request, backbone):
    return backbone if request.param == "conformer" else tiny_wav2vec2("wavlm", "WavLM")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_loads_from_a_folder_and_offline_from_the_cache(original, layout, monkeypatch):
    folder = saved_as(layout, original)
    assert_same_model(load(folder), load(original))
    PretendHub(folder, monkeypatch).cache("*")
    cached = load("lab/model")
    assert_same_model(cached, load(original))
    assert (cached.info.source, cached.info.revision) == ("lab/model", COMMIT)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_downloaded(backbone, layout, monkeypatch):
    PretendHub(saved_as(layout, backbone), monkeypatch).go_online()
    assert_same_model(load("lab/model"), load(backbone))


def test_only_safetensors_is_downloaded_where_there_are_both(backbone, monkeypatch):
    published = saved_as("bin", backbone)
    shutil.copy(backbone / "model.safetensors", published)
    hub = PretendHub(published, monkeypatch)
    hub.go_online()
    load("lab/model")
    assert sorted(os.listdir(hub.snapshot)) == ["config.json", "model.safetensors"]


def test_a_pretraining_checkpoint_with_old_names_loads():
    """XLS-R's names have a prefix, and its position convolution has torch's first kind of weight norm."""

    def old_name(name):
        name = name.replace("parametrizations.weight.original0", "weight_g")
        return "wav2vec2." + name.replace("parametrizations.weight.original1", "weight_v")

    original = tiny_wav2vec2("model")
    assert_same_model(load(saved_as("bin", original, old_name)), load(original))


@pytest.mark.parametrize(
    ("layout", "cached", "missing"),
    [
        ("safetensors", ["config.json"], "model.safetensors"),
        ("sharded safetensors", ["*.json", "*00001-of*"], "model-00002-of-00002.safetensors"),
        ("sharded bin", ["*.json", "*00002-of*"], "pytorch_model-00001-of-00002.bin"),
        ("bin", ["*.bin"], "config.json"),
    ],
)
def test_a_partial_cache_is_named_offline_and_completed_online(original, layout, cached, missing, monkeypatch):
    hub = PretendHub(saved_as(layout, original), monkeypatch)
    hub.cache(*cached)
    message = refusal("lab/model")
    assert "cache holds only part of lab/model" in message and missing in message and "offline" in message
    hub.go_online()
    assert_same_model(load("lab/model"), load(original))


class HasNoModels(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.send_error(404)

    do_HEAD = do_GET


def test_the_hub_is_reached_with_timeouts_of_years(monkeypatch):
    def download(*_, **__):
        for timeout in (constants.HF_HUB_ETAG_TIMEOUT, constants.HF_HUB_DOWNLOAD_TIMEOUT):
            huggingface_hub.get_session().head(f"http://127.0.0.1:{server.server_port}/lab/model", timeout=timeout)
        return "nowhere"

    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 10**9)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *_, **__: [])
    with HTTPServer(("127.0.0.1", 0), HasNoModels) as server:
        server.paths = []
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        assert "hub has no config.json" in refusal("lab/model")
        server.shutdown()
    assert server.paths == ["/lab/model"] * 2


def test_missing_files_are_named(backbone, monkeypatch):
    folder = saved_as("sharded bin", backbone)
    (folder / "pytorch_model-00002-of-00002.bin").unlink()
    assert "has no pytorch_model-00002-of-00002.bin" in refusal(folder)
    (folder / "pytorch_model.bin.index.json").unlink()
    assert "has no model.safetensors or pytorch_model.bin" in refusal(folder)
    PretendHub(folder, monkeypatch).go_online()
    assert "hub has no model.safetensors or pytorch_model.bin" in refusal("lab/model")
    (folder / "config.json").unlink()
    assert "config.json" in refusal(folder)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_cut_file_is_named(backbone, layout, kept):
    path = max(saved_as(layout, backbone).iterdir(), key=os.path.getsize)
    os.truncate(path, int(path.stat().st_size * kept))
    message = refusal(path.parent)
    assert str(path) in message and "download the model again" in message


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("zipped", [True, False])
def test_code_in_a_pickle_is_refused_and_not_run(original, zipped):
    folder = saved_as("bin", original)
    torch.save({"weight": MakesAFolder()}, folder / "pytorch_model.bin", _use_new_zipfile_serialization=zipped)
    assert "runs no code" in refusal(folder)
    assert not Path("unpickled").exists()


def test_weights_that_do_not_fit_the_config_are_refused(original):
    folder = saved_as("safetensors", original)
    settings = json.loads((folder / "config.json").read_text())
    for change in ({"intermediate_size": 40}, {"num_hidden_layers": 5}):
        (folder / "config.json").write_text(json.dumps(settings | change))
        assert "that fits its config.json" in refusal(folder)


def test_only_the_needed_layers_are_loaded(backbone):
    shallow = load(backbone, layers=2)
    assert len(shallow.layers) == 2
    assert shallow.info.fingerprints == load(backbone).info.fingerprints[:3]
    with pytest.raises(SasvkitError, match="has 3 layers, not 4"):
        load(backbone, layers=4)


def test_a_backbone_is_frozen(original):
    loaded = load(original)
    assert not any(module.training for module in loaded.modules())
    assert not any(weight.requires_grad for weight in loaded.parameters())


def test_other_weights_have_other_fingerprints(backbone):
    other = load(tiny_conformer("other", seed=1))
    assert not set(other.info.fingerprints) & set(load(backbone).info.fingerprints)


def test_the_format_from_before_torch_1_6_is_refused_with_the_way_out(backbone):
    with pytest.raises(SasvkitError, match="safetensors copy"):
        load(saved_as("legacy bin", backbone))
