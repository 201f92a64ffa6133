"""`export`, and int8 without torch. The oracle is the same system in fp32, in torch."""

import contextlib
import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

import sasvkit
from tests.branches.models import onnx_speaker, spoof_detector, tiny_transformer
from tests.support import (
    RATE,
    ROOT,
    SHARED,
    lines,
    needs_shared,
    refusal,
    run,
    save,
    scores,
    shell,
    tiny_wav2vec2,
    voice,
    write,
)

slow = pytest.mark.slow
CLIPS = [voice(1, 0, samples=5000), 3 * voice(5, 0, True, samples=20_000), voice(2, 1, samples=70_000)]
NO_TORCH = """
import sys
sys.modules.update(torch=None, transformers=None)
from sasvkit.cli import main
main()
"""


def without_torch(command, code=0):
    return shell(f"python {write('no_torch.py', NO_TORCH)} {command}", code=code)


@pytest.fixture(scope="module")
def exported_folder(finished_folder, tmp_path_factory):
    folder = shutil.copytree(finished_folder, tmp_path_factory.mktemp("exported"), dirs_exist_ok=True)
    with contextlib.chdir(folder):
        run("export")
    return folder


@pytest.fixture
def exported(exported_folder, tmp_path):
    shutil.copytree(exported_folder, tmp_path, dirs_exist_ok=True)


def test_int8_is_refused_without_an_export_or_on_a_gpu(finished):
    assert "sasvkit export" in refusal("score data/eval --precision int8")
    assert "CPU only" in refusal("score data/eval --precision int8 --device cuda")


def test_the_list_for_int8_asks_for_what_the_package_does():
    wanted = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert set(lines(ROOT / "requirements-int8.txt")[1:]) < set(wanted)


@slow
def test_branches_share_their_layers_and_stay_close(exported):
    exact = {name: scores(f"exp/{name}/eval/scores") for name in ("asv", "cm")}
    assert len(list(Path("exp/onnx").glob("stage*.onnx"))) == 4
    without_torch("score data/eval --precision int8")
    for name, expected in exact.items():
        assert 0 < np.abs(scores(f"exp/{name}/eval/scores") - expected).max() < 0.05 * np.ptp(expected)
    system = sasvkit.load(precision="int8")
    assert [system.detect(clip, RATE) for clip in CLIPS] == pytest.approx(system.detect(CLIPS, RATE), abs=1e-4)
    run("score data/eval")
    np.testing.assert_allclose(scores("exp/asv/eval/scores"), exact["asv"], atol=1e-5)
    assert not any(str(ROOT).encode() in path.read_bytes() for path in Path("exp/onnx").iterdir())


@slow
def test_verify_starts_without_the_libraries_that_are_slow_to_import(exported):
    run("pack system")
    run("enroll ann --exp system", save("ann.wav", voice(1, 0)))
    verify = "verify --exp system --precision int8 --speaker ann ann.wav"
    imports = shell(f"python -X importtime -m sasvkit {verify}", code=None).err.split()
    assert "onnxruntime" in imports and not {"torch", "transformers", "pandas", "scipy", "matplotlib"} & set(imports)


@slow
def test_a_pack_carries_the_export_unless_told_not_to(exported):
    run("pack with")
    run("pack without --no-export")
    listed = {name: set(json.loads(Path(name, "pack.json").read_text())["files"]) for name in ("with", "without")}
    assert listed["with"] - listed["without"] == {f"onnx/{path.name}" for path in Path("exp/onnx").glob("[!.]*")}
    shutil.copytree("with/onnx", "without/onnx")
    run("export --exp without")
    assert set(json.loads(Path("without/pack.json").read_text())["files"]) == listed["with"]


@slow
def test_a_retrained_branch_and_a_damaged_graph_are_refused_until_exported_again(exported, config):
    run("train-branch --branch cm --overwrite --set training.epochs=1 --config", config)
    assert "no current int8 export" in refusal("score --branch cm data/eval --precision int8")
    damaged = write(next(Path("exp/onnx").glob("stage02*")), "half a download")
    assert f"{damaged} is damaged" in refusal("score --branch asv data/eval --precision int8")
    damaged.unlink()
    run("export")
    assert len(list(Path("exp/onnx").glob("head*"))) == 2
    run("score data/eval --precision int8")


@slow
def test_every_job_runs_in_an_install_without_torch(exported, backbone):
    run("pack system")
    clips = [save(f"{take}.wav", voice(1, take)) for take in range(3)]
    expected = sasvkit.load("system").verify(clips[1], clips[0], all_scores=True)
    shell("python -m venv --without-pip env")
    pip = "pip --python env/bin/python install --quiet"
    shell(f"{pip} -r {ROOT}/requirements-int8.txt && {pip} --no-deps {ROOT}")
    assert not list(Path("env").glob("lib/*/site-packages/torch"))

    def sasvkit_there(command, code=0):
        return shell(f"PYTHONPATH= env/bin/sasvkit {command} --exp system", code=code, HF_HUB_OFFLINE="1")

    assert "needs torch" in sasvkit_there("detect 0.wav", code=2).err
    sasvkit_there("enroll ann 0.wav --precision int8")
    [found] = sasvkit_there("verify --speaker ann 1.wav --all-scores --json --precision int8", None).json["decisions"]
    assert found["asv"] == pytest.approx(expected.asv, abs=0.05)
    for job in ("identify", "detect"):
        judged = sasvkit_there(f"{job} 2.wav --precision int8", code=None)
        assert judged.code in (0, 1) and "2.wav" in judged.out  # an error would get a row with the name too
    assert "ann" in sasvkit_there("speakers list").out
    sasvkit_there("score data/dev --precision int8")
    finding = "from sasvkit.audio.speech import model_path; sasvkit.load('system'); print(model_path())"
    assert "system/onnx/speech.onnx" in shell(f'PYTHONPATH= env/bin/python -c "import sasvkit; {finding}"').out


MODELS = {
    "shared layers and statistics": "shared_layers: 2, head: statistics, layer_fusion: concatenate",
    "conformer-tcm": "layers: 1, head: conformer-tcm, layer_fusion: last, tcm: {width: 16, blocks: 1}",
    "aasist": "head: aasist, backbone: null",
    "ecapa on WavLM": "head: ecapa, channels: 32, backbone: WavLM",
    "ska-tdnn": "head: ska-tdnn, channels: 32, backbone: null",
}


@slow
@pytest.mark.parametrize("model", MODELS)
def test_every_kind_of_trained_branch_is_traced(model, prepared, config):
    tiny_wav2vec2("WavLM", "WavLM")
    steps = "--set training.epochs=1 --set training.epoch_size=8 --set training.warmup.epochs=0"
    own = write("own.yaml", f"base: {config}", f"model: {{{MODELS[model]}}}", "audio: {window: 6000}")
    run("train-branch --branch cm", steps, "--set training.dev_limit=4 --config", own)
    assert "cannot be traced" not in run("export").err
    exact, int8 = (sasvkit.load(precision=name).embed(CLIPS, RATE, branch="cm") for name in ("fp32", "int8"))
    assert np.linalg.norm(exact - int8, axis=1).max() < 0.05


@slow
def test_embedding_fusion_scores_without_torch(exported):
    run("train-branch --branch sasv --config embedding-fusion.yaml --set training.epochs=1")
    run("score data/eval")
    exact = scores("exp/sasv/eval/scores")
    run("export")
    without_torch("score data/eval --precision int8")
    assert 0 < np.abs(scores("exp/sasv/eval/scores") - exact).max() < 0.1


@slow
@pytest.mark.parametrize(
    "kind", ["ForXVector", "ForSequenceClassification", pytest.param("aasist", marks=needs_shared)]
)
def test_pretrained_models_keep_their_values_without_torch(kind):
    if kind != "aasist":
        tiny_transformer("model", kind, None if kind == "ForXVector" else ["fake", "real"])
    source = SHARED / "aasist/AASIST.pth" if kind == "aasist" else Path("model")
    run("import-branch --branch own --set audio.keep_pauses=true --model", source)
    names = [save(f"{number}.wav", clip, subtype="FLOAT") for number, clip in enumerate(CLIPS)]
    write("trials", *(f"{names[0]} {name}" for name in names))
    run("score trials")
    exact = scores("exp/own/trials/scores")
    shutil.rmtree("exp/own/trials")
    assert "cannot be traced" not in run("export").err
    without_torch("score trials --precision int8")
    np.testing.assert_allclose(scores("exp/own/trials/scores"), exact, atol=1e-3)


def test_onnx_models_and_functions_need_no_tracing():
    run("import-branch --branch asv --model", onnx_speaker("speaker.onnx"))
    run(f"import-branch --branch cm --allow-code --model {spoof_detector()}:score")
    assert "goes on running as one" in without_torch("export").err
    assert sasvkit.load(precision="int8").detect(CLIPS, RATE) == pytest.approx(sasvkit.load().detect(CLIPS, RATE))


BRANCHING_HEAD = """
from torch import nn
from sasvkit.models.heads import Head

class Branching(Head):
    def __init__(self, config, width):
        super().__init__()
        self.size, self.embed = 8, nn.Linear(width, 8)

    def pool(self, streams):
        return streams[0].mean(1) if streams[0].sum() > 0 else streams[0].amax(1)
"""


@slow
def test_a_head_that_cannot_be_traced_goes_on_in_fp32(prepared, config):
    head = f"--set model.head={write('mine.py', BRANCHING_HEAD)}:Branching --set model.layers=1"
    run("train-branch --branch cm --allow-code --set training.epochs=0", head, "--config", config)
    assert "cannot be traced" in run("export").err
    run("score data/eval --precision int8")
    found = scores("exp/cm/eval/scores")
    run("score data/eval --precision fp32")
    np.testing.assert_array_equal(scores("exp/cm/eval/scores"), found)
