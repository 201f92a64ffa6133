import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import sasvkit
from sasvkit.models.loading import load_backbone
from sasvkit.models.runtime import CPU
from sasvkit.models.tuned_weights import TunedWeights
from tests.models.support import build, layer_outputs, relative_error
from tests.support import lines, refusal, run, scores, tiny_wav2vec2, voice
from tests.training.support import file_contents, record, weights

slow = pytest.mark.slow
TUNE = "--set training.epochs=1 --set training.warmup.epochs=1 --set training.backbone_lr=1e-2"


def tuned_network(source, *settings):
    network, shared = build(source, *settings)
    network.tuned = TunedWeights.copied_from(shared, network.first_trained_stage)
    return network, shared, network.own_backbone(shared, CPU)


@pytest.mark.parametrize("save_memory", [False, True])
@pytest.mark.parametrize(("unfreeze", "shared_layers", "stages"), [(1, 0, 1), (2, 2, 2), ("all", 1, 4)])
def test_gradients_are_those_of_the_stock_layers(backbone, unfreeze, shared_layers, stages, save_memory):
    network, shared, own = tuned_network(
        backbone, f"training.unfreeze={unfreeze}", f"model.shared_layers={shared_layers}"
    )
    features, direction = torch.randn(2, 20, 80), torch.randn(2, 10, 32)
    (sum(layer_outputs(network, own, features, save_memory)) * direction).sum().backward()

    stock = transformers.Wav2Vec2BertModel.from_pretrained(backbone).eval()
    rows, total = stock.feature_projection(features.reshape(2, -1, 160))[0], 0
    for index, layer in enumerate(stock.encoder.layers):
        if index >= shared_layers:
            rows = torch.cat([network.prompts()[index - shared_layers].detach().expand(2, -1, -1), rows], dim=1)
        rows = layer(rows)[:, -10:]
        total = total + rows
    (total * direction).sum().backward()

    expected = {"projection.weight": stock.feature_projection.projection.weight}
    for index, layer in enumerate(stock.encoder.layers):
        expected[f"layers.{index}.first.up.weight"] = layer.ffn1.intermediate_dense.weight
    found = {name: weight for name, weight in network.tuned.named_parameters() if name in expected}
    assert list(found) == list(expected)[-stages:]
    assert all(relative_error(weight.grad, expected[name].grad) < 1e-4 for name, weight in found.items())
    assert all(weight.grad is not None for weight in network.tuned.parameters())
    assert not any(weight.requires_grad for weight in shared.parameters())


@slow
@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize(
    ("kind", "stable"), [("Wav2Vec2", True), ("Wav2Vec2", False), ("WavLM", True), ("Hubert", False)]
)
def test_unfreezing_all_of_a_waveform_model_trains_just_what_it_computes_with(kind, stable, layers):
    source, samples = tiny_wav2vec2("model", kind, stable), torch.randn(2, 4000)
    network, shared, own = tuned_network(source, "training.unfreeze=all", f"model.layers={layers}")
    before = layer_outputs(network, shared, samples)[-1].detach()
    own.requires_grad_(True)
    layer_outputs(network, own, samples)[-1].square().sum().backward()
    used = {name for name, weight in own.named_parameters() if weight.grad is not None}
    assert used == set(network.tuned.state_dict())
    with torch.no_grad():
        for weight in network.tuned.parameters():
            weight += 0.1
    assert torch.equal(layer_outputs(network, shared, samples)[-1], before)
    assert not torch.allclose(layer_outputs(network, own, samples)[-1], before)


def test_a_tuned_branch_scores_alike_alone_and_beside_others_and_changes_none(finished, config, backbone):
    published, before = file_contents(backbone), [lines(f"exp/{name}/eval/scores") for name in ("asv", "cm")]
    run("train-branch --branch tuned --task asv --config", config, TUNE, "--set training.unfreeze=2")
    assert file_contents(backbone) == published
    original = load_backbone(str(backbone), None, None, CPU).state_dict()
    own = {name.removeprefix("tuned."): value for name, value in weights(branch="tuned").items() if "tuned." in name}
    assert set(own) == {name for name in original if name.startswith(("layers.1.", "layers.2."))}
    assert not any(np.array_equal(value, original[name]) for name, value in own.items())
    assert record(branch="tuned").parameters.backbone == sum(value.size for value in own.values())

    run("score --branch tuned data/eval")
    alone = lines("exp/tuned/eval/scores")
    for name in ("asv", "cm", "tuned"):
        shutil.rmtree(f"exp/{name}/eval")
    run("score data/eval")
    assert [lines(f"exp/{name}/eval/scores") for name in ("asv", "cm", "tuned")] == [*before, alone]


@slow
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_backbone_has_its_own_rate_and_starts_from_exact_weights(train, backbone, precision):
    run(train(), f"--set training.unfreeze=all --set training.backbone_lr=1e-30 --set runtime.precision={precision}")
    for name, value in load_backbone(str(backbone), None, None, CPU).state_dict().items():
        np.testing.assert_allclose(weights()[f"tuned.{name}"], value, atol=1e-20)


@slow
def test_the_stored_branch_is_the_one_that_was_validated(train):
    run(train(), TUNE, "--set training.unfreeze=all --set audio.window=16000")
    run("extract --branch cm data/dev")
    found = {name: float(score) for name, score in np.loadtxt("exp/cm/dev/utt2score", str)}
    bona_fide = [np.logaddexp(0, -score) for name, score in found.items() if name.startswith("a00")]
    spoofs = [np.logaddexp(0, score) for name, score in found.items() if not name.startswith("a00")]
    assert record().best.dev_loss == pytest.approx((np.mean(bona_fide) + np.mean(spoofs)) / 2, rel=1e-4)


@slow
def test_inherited_layers_stay_and_never_enter_another_branchs_cache(train):
    run(train(), TUNE, "--set training.unfreeze=2")
    cached = file_contents("exp/cache")
    run(train("next"), "--task cm", TUNE, "--set training.unfreeze=1 --set training.init_from=exp/cm")
    source, found = weights(), weights(branch="next")
    unchanged = {
        name.split(".")[2] for name in source if "tuned." in name and np.array_equal(source[name], found[name])
    }
    assert unchanged == {"1"} and record(branch="next").tuned_from == 2
    assert len(list(Path("exp/cache").iterdir())) == 2 and cached.items() <= file_contents("exp/cache").items()
    run(train("asv"))
    run(train("asv"), "--exp alone")
    np.testing.assert_equal(weights(branch="asv"), weights("alone", "asv"))


@slow
def test_packs_and_the_int8_export_use_the_tuned_layers(finished, config):
    run("train-branch --branch cm --overwrite --config", config, TUNE, "--set training.unfreeze=1")
    run("score data/dev data/eval")
    run("fuse")
    run("pack system")
    counts = run("info --json").json["branches"]["cm"]["parameters"]
    assert counts["backbone"] > 0
    total = f"{sum(counts.values()) - counts['loss']:,}"
    assert total in run("info").out and total in Path("system/README.md").read_text()
    clips = [voice(1, 0), voice(1, 1, spoofed=True)]
    assert sasvkit.load("system").detect(clips, 16_000) == pytest.approx(sasvkit.load("exp").detect(clips, 16_000))

    exact = {name: scores(f"exp/{name}/eval/scores") for name in ("asv", "cm")}
    run("export --branch asv")
    assert "sasvkit export" in refusal("score --branch cm data/eval --precision int8")
    run("export")
    assert len(list(Path("exp/onnx").glob("stage*.onnx"))) == 4 + 1
    run("score data/eval --precision int8")
    for name, expected in exact.items():
        assert 0 < np.abs(scores(f"exp/{name}/eval/scores") - expected).max() < 0.1


def test_impossible_requests_are_explained(train):
    assert "the backbone has 3 layers" in refusal(train(), "--set training.unfreeze=4")
    assert "number of top layers" in refusal(train(), "--set training.unfreeze=true")
    assert "training.epochs above 0" in refusal(train(), "--set training.unfreeze=1 --set training.epochs=0")
