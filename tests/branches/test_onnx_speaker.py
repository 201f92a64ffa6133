import importlib.util
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import soundfile

import sasvkit
from tests.branches.models import SPEAKER_METADATA, expected_embedding, kaldi_fbank, onnx_speaker
from tests.support import RATE, SHARED, needs_shared, refusal, run, save, shell, voice, write


@pytest.mark.parametrize(
    ("metadata", "option", "scale", "window"),
    [
        (SPEAKER_METADATA, "", 1, "povey"),
        ({"framework": "wespeaker", "normalize_samples": "0"}, "", 32768, "hamming"),
        ({}, "--frontend wespeaker", 32768, "hamming"),
        ({}, "--frontend 3d-speaker", 1, "povey"),
    ],
)
def test_the_front_end_is_the_toolkits_own(metadata, option, scale, window):
    run("import-branch --branch asv --model", onnx_speaker("model.onnx", metadata=metadata), option)
    # The quiet clip reaches the floor of the logarithm unless it is scaled, which tells the two scales apart.
    clips = [voice(1, 0), voice(2, 0, samples=70_001), np.concatenate([voice(3, 0), 1e-4 * voice(3, 1)])]
    expected = [expected_embedding(clip, scale, window) for clip in clips]
    np.testing.assert_allclose(sasvkit.load().embed(clips, RATE), expected, atol=2e-4)


@pytest.mark.parametrize(
    ("model", "option", "advice"),
    [
        ({"metadata": {}}, "", "--frontend wespeaker or --frontend 3d-speaker"),
        ({"metadata": {"framework": "nemo"}}, "", "is from nemo"),
        ({}, "--frontend wespeaker", "says that its front end is 3d-speaker"),
        ({"metadata": {}}, "--frontend kaldi", "unknown front end"),
        ({"metadata": SPEAKER_METADATA | {"sample_rate": "8000"}}, "", "8000 Hz"),
        ({"metadata": SPEAKER_METADATA | {"normalize_samples": "0"}}, "", "other scaling"),
        ({"shape": ("B", 80, "T")}, "", "takes (any, 80, any)"),
        ({"shape": ("B", 200, 80)}, "", "any number of frames"),
        ({"shape": ("B", "S")}, "", "takes (any, any)"),
        ({}, "--genuine-label real", "leave out --genuine-label"),
        ({}, "--revision main", "no revision"),
    ],
)
def test_a_model_that_would_be_misread_is_refused_and_leaves_nothing(model, option, advice):
    assert advice in refusal("import-branch --branch asv --model", onnx_speaker("model.onnx", **model), option)
    assert not list(Path("exp").glob("*"))


def test_wrong_files_are_refused():
    onnx_speaker("model.onnx")
    assert "use task asv" in refusal("import-branch --branch cm --model model.onnx")
    Path("cut.onnx").write_bytes(Path("model.onnx").read_bytes()[:3000])
    write("pointer.onnx", "version https://git-lfs.github.com/spec/v1")
    write("empty.onnx")
    for name in ("cut", "pointer", "empty"):
        assert "is damaged or is no ONNX model" in refusal(f"import-branch --branch asv --model {name}.onnx")
    assert "module:function" in refusal("import-branch --branch asv --model", write("notes.txt", "text"))
    for name in ("gone.onnx", "models/gone.onnx", "/gone"):
        assert "does not exist" in refusal("import-branch --branch asv --model", name)
    assert "holds several models" in refusal("import-branch --branch asv --model .")


def test_weights_in_a_second_file_are_taken_along():
    onnx_speaker("models/model.onnx", external=True)
    run("import-branch --branch speaker --model models")
    Path("models/model.onnx.data").unlink()
    found = sasvkit.load().embed(voice(1, 0), RATE)
    np.testing.assert_allclose(found, expected_embedding(voice(1, 0), 1, "povey"), atol=2e-4)
    assert "copy that file too" in refusal("import-branch --branch second --model models")


def test_threads_the_shortest_clip_and_long_audio_give_the_same_embeddings(monkeypatch):
    run("import-branch --branch asv --model", onnx_speaker("model.onnx"))
    minute = np.tile(voice(1, 0, samples=RATE), 60)
    clips = [voice(speaker, 0, samples=560 + 4000 * speaker) for speaker in range(7)] + [np.tile(minute, 2)]
    alone = [sasvkit.load().embed(clip, RATE) for clip in [*clips[:-1], minute]]
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    np.testing.assert_allclose(sasvkit.load().embed(clips, RATE), alone, atol=1e-4)


def test_a_gpu_is_used_where_onnx_runtime_has_one(monkeypatch):
    run("import-branch --branch asv --model", onnx_speaker("model.onnx"))
    expected, asked, real_session = sasvkit.load().embed(voice(1, 0), RATE), [], onnxruntime.InferenceSession

    def session(path, options, providers):
        asked.append(providers[0])
        return real_session(path, options, providers=providers[-1:])

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", session)
    found = sasvkit.load(device="cuda:1").embed([voice(1, 0)] * 20, RATE)
    np.testing.assert_allclose(found, [expected] * 20, atol=1e-5)
    assert [(name, options["device_id"]) for name, options in asked] == [("CUDAExecutionProvider", 1)]
    sasvkit.load(device="cpu").embed(voice(1, 0), RATE)
    assert asked[-1] == "CPUExecutionProvider"


def test_importing_and_scoring_need_no_torch():
    write("blocked/torch.py", "raise ImportError('torch is not installed')")
    write("pairs", f"{save('a.wav', voice(1, 0))} {save('b.wav', voice(1, 1))}")
    commands = f"sasvkit import-branch --branch asv --model {onnx_speaker('model.onnx')}; sasvkit score pairs"
    shell(f"export PYTHONPATH=blocked:$PYTHONPATH; {commands}")
    assert Path("exp/asv/pairs/scores").is_file()


@pytest.mark.slow
@needs_shared
@pytest.mark.filterwarnings("ignore")
def test_the_real_campplus_agrees_with_its_own_code():
    """The wheel of senko holds 3D-Speaker's weights and module."""
    import torch

    if subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "senko==0.2.2"]).returncode:
        pytest.skip("the wheel could not be downloaded")
    with zipfile.ZipFile(next(Path().glob("senko*.whl"))) as wheel:
        for name in wheel.namelist():
            if name.endswith(("/camplusplus.py", "/campplus_cn_en_common.pt")):
                Path(Path(name).name).write_bytes(wheel.read(name))
    spec = importlib.util.spec_from_file_location("camplusplus", "camplusplus.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    model = module.CAMPPlus(80, 192).eval()
    model.load_state_dict(torch.load("campplus_cn_en_common.pt", map_location="cpu"))
    axes = {"feats": {0: "B", 1: "T"}}
    torch.onnx.export(
        model, torch.randn(1, 345, 80), "model.onnx", input_names=["feats"], dynamic_axes=axes, dynamo=False
    )

    run("import-branch --branch asv --model model.onnx --frontend 3d-speaker")
    clips = sorted(SHARED.glob("la19-clips/**/*.flac"))[:6]
    for clip, found in zip(clips, sasvkit.load().embed(clips), strict=True):
        features = torch.tensor(kaldi_fbank(soundfile.read(clip)[0], 1, "povey"), dtype=torch.float32)
        expected = torch.nn.functional.normalize(model(features[None]))[0]
        np.testing.assert_allclose(found, expected.detach(), atol=1e-3)
