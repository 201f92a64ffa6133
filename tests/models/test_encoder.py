import numpy as np
import pytest
import pywt
import torch
import transformers

from sasvkit.base.config_file import load_config
from sasvkit.models.backbone import Trunk
from sasvkit.models.fbank import log_mel, normalise
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import BranchNetwork
from sasvkit.models.prompts import haar
from sasvkit.models.runtime import Runtime
from tests.support import tiny_wav2vec2, voice

CPU = Runtime.choose("cpu")


def build(source, *settings, task="asv", runtime=CPU):
    config = load_config(task, None, settings)
    encoder = load_backbone(str(source), None, config.model.layers, runtime)
    torch.manual_seed(0)
    return BranchNetwork(config, encoder.info).eval(), encoder


def ours(branch, encoder, features, save_memory=False):
    return list(branch.layers(Trunk(encoder, features), branch.prepare_prompts(encoder), save_memory))


def stock(source, prompts, features, shared=0):
    """The oracle: transformers' layers on [prompts; audio], with the prompts' rows dropped after each."""
    model = transformers.Wav2Vec2BertModel.from_pretrained(source).eval().requires_grad_(False)
    rows, outputs = model.feature_projection(features.reshape(len(features), -1, 160))[0], []
    for index, layer in enumerate(model.encoder.layers):
        own = prompts[index - shared].expand(len(rows), -1, -1) if index >= shared else rows[:, :0]
        rows = layer(torch.cat([own, rows], dim=1))[:, own.shape[1] :]
        outputs.append(rows)
    return outputs


def error(found, expected):
    return float((found - expected).detach().norm() / expected.detach().norm())


@pytest.mark.parametrize(("regular", "shared", "frames"), [(15, 0, 402), (40, 1, 120), (0, 0, 2)])
@pytest.mark.parametrize("save_memory", [False, True])
def test_outputs_and_prompt_gradients_match_stock_layers(backbone, regular, shared, frames, save_memory):
    branch, encoder = build(backbone, f"model.prompts.regular={regular}", f"model.shared_layers={shared}")
    features, parameters = torch.randn(2, frames, 80), list(branch.prompts.parameters())
    found, expected = ours(branch, encoder, features, save_memory), stock(backbone, branch.prompts(), features, shared)
    assert max(map(error, found, expected)) < 1e-5
    direction = torch.randn(3, *expected[0].shape)
    gradients = [torch.autograd.grad((torch.stack(it) * direction).sum(), parameters) for it in (found, expected)]
    assert max(map(error, *gradients)) < 1e-4


@pytest.mark.slow
@torch.no_grad()
def test_real_weights_match_stock_in_all_24_layers():
    branch, encoder = build("facebook/w2v-bert-2.0")
    features = normalise(log_mel(torch.tensor(voice(1, 1, samples=64_600))[None]))
    found, expected = ours(branch, encoder, features), stock("facebook/w2v-bert-2.0", branch.prompts(), features)
    assert len(found) == 24 and found[0].shape == (1, 201, 1024)
    assert max(map(error, found, expected)) < 1e-4


def test_wavelet_step_is_pywt_dwt2():
    maps = torch.randn(3, 8, 1024, dtype=torch.float64)
    for found, one in zip(haar(maps), maps.numpy()):
        approximation, details = pywt.dwt2(one, "haar")
        np.testing.assert_allclose(found, np.stack([approximation, *details]).reshape(8, 1024), atol=1e-12)


@pytest.mark.parametrize(
    ("kind", "stable"), [("Wav2Vec2", True), ("Wav2Vec2", False), ("WavLM", True), ("Hubert", False)]
)
@torch.no_grad()
def test_wav2vec2_family_matches_stock_and_hears_prompts(tmp_path, kind, stable):
    folder, samples = tiny_wav2vec2(tmp_path / "model", kind, stable), torch.randn(2, 8000)
    branch, encoder = build(folder)
    expected = transformers.AutoModel.from_pretrained(folder).eval()(samples).last_hidden_state
    assert error(Trunk(encoder, samples).output(1), expected) < 1e-5
    prompted = ours(branch, encoder, samples)[-1]
    assert prompted.shape == expected.shape and error(prompted, expected) > 1e-4


@pytest.mark.slow
@torch.no_grad()
def test_real_wav2vec2_matches_stock():
    name, samples = "facebook/wav2vec2-base-960h", normalise(torch.tensor(voice(2, 1))[None])
    branch, encoder = build(name, "model.head=aasist", "model.layer_fusion=last", task="cm")
    expected = transformers.Wav2Vec2Model.from_pretrained(name).eval()(samples).last_hidden_state
    assert error(Trunk(encoder, samples).output(11), expected) < 1e-4
    assert branch(ours(branch, encoder, samples))[1].isfinite().all()


def test_only_the_needed_layers_are_loaded(backbone):
    shallow, full = build(backbone, "model.layers=2")[1], build(backbone)[1]
    assert len(shallow.layers) == 2 and shallow.info.fingerprints == full.info.fingerprints[:3]


def test_bf16_stays_close_and_returns_fp32(backbone):
    clips, results = [voice(n, 0) for n in range(3)], []
    for runtime in (CPU, Runtime.choose("cpu", "bf16")):
        branch, encoder = build(backbone, "audio.window=8000", task="cm", runtime=runtime)
        results.append(NetworkRunner({"cm": branch}, encoder, runtime)(clips)["cm"])
    assert results[1].scores.dtype == results[1].embeddings.dtype == np.float32
    assert 0 < np.abs(results[0].scores - results[1].scores).max() < 0.02


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_layers_compile_without_graph_breaks(backbone, precision):
    runtime = Runtime.choose("cpu", precision)
    branch, encoder = build(backbone, runtime=runtime)
    features = torch.randn(2, 60, 80)
    torch.compiler.reset()
    with runtime.autocast():
        expected = ours(branch, encoder, features)[-1]
        for name in ("_prepare", "_finish"):
            setattr(encoder, name, torch.compile(getattr(encoder, name), fullgraph=True, backend="aot_eager"))
        found = ours(branch, encoder, features)[-1]
    gradients = [torch.autograd.grad(it[..., 0].sum(), branch.prompts.regular)[0] for it in (found, expected)]
    assert max(error(found, expected), error(*gradients)) < (1e-4 if precision == "fp32" else 0.05)
