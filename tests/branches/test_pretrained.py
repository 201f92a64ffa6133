"""What holds for a pretrained branch of any kind."""

import os
import shutil
from pathlib import Path

import huggingface_hub
import pytest

from tests.branches.models import onnx_speaker, spoof_detector, tiny_transformer
from tests.support import attempt, lines, refusal, run, save, scores, voice, write

NO_VAD = "--set audio.keep_pauses=true"  # the generated voices are no speech to a detector
VERIFY = "verify --json --enroll a.wav same.wav"


@pytest.fixture
def system(prepared):
    """Two pretrained models, scored and fused."""
    for name, samples in {
        "a": voice(1, 0),
        "same": voice(1, 1),
        "other": voice(4, 0),
        "fake": voice(1, 2, True),
    }.items():
        save(f"{name}.wav", samples)
    run("import-branch --branch asv --model", onnx_speaker("models/speaker.onnx"), NO_VAD)
    run(f"import-branch --branch cm --model {spoof_detector()}:score", NO_VAD)
    run("score data/dev data/eval")
    run("fuse")


@pytest.mark.usefixtures("system")
def test_every_command_works_with_no_training(tmp_path):
    run("extract data/train --branch asv")
    assert len(lines("exp/asv/train/embeddings.scp")) == 48
    run("score data/dev data/eval --as-norm 4")
    run("fuse --method llr")
    assert "min a-DCF" in run("evaluate").out
    run("enroll ann a.wav")
    found = attempt("verify --json --speaker ann same.wav other.wav fake.wav").json
    assert [decision["reason"] for decision in found["decisions"]] == ["same speaker", "another speaker", "spoofed"]
    audio = dict(map(str.split, lines("data/dev/wav.scp")))
    enrol, test, _ = lines("data/dev/trials")[0].split()
    [decision] = attempt("verify --json --all-scores --enroll", audio[enrol], audio[test]).json["decisions"]
    assert decision["score"] == pytest.approx(scores("exp/fusion/dev/scores")[0], abs=1e-3)

    expected = run(VERIFY).json
    run("pack pack")
    for folder in ("exp", "data", "models"):
        shutil.rmtree(folder)
    assert "--allow-code" in refusal(VERIFY, "--exp pack")
    assert run(VERIFY, "--exp pack --allow-code --precision int8").json == expected
    assert run("info --json --exp pack").json["branches"]["asv"]["model"]["source"] == "speaker.onnx"
    assert not any(str(tmp_path).encode() in path.read_bytes() for path in Path("pack").rglob("*") if path.is_file())


@pytest.mark.usefixtures("system")
@pytest.mark.parametrize("file", ["models/speaker.onnx", "exp/asv/pretrained.files/speaker.onnx"])
def test_changed_weights_make_scores_thresholds_and_enrolments_stale(file):
    run("enroll ann a.wav")
    os.utime(file, (0, 0))
    assert "already imported" in run("import-branch --branch asv --model models/speaker.onnx", NO_VAD).err
    assert run("info --json").json["fusion"]["state"] == "current"

    onnx_speaker(file, seed=1)
    found = run("info --json").json
    assert found["fusion"]["state"] == found["branches"]["asv"]["scores"]["dev"].replace("branch", "branch asv")
    assert "stale" in refusal(VERIFY) and "stale" in refusal("pack pack")
    assert "has changed" in refusal("score data/dev")
    assert "--overwrite" in refusal("import-branch --branch asv --model models/speaker.onnx", NO_VAD)
    run("import-branch --branch asv --overwrite --model", onnx_speaker("models/speaker.onnx", seed=1), NO_VAD)
    run("score data/dev")
    run("fuse")
    assert "must enrol again" in refusal("verify --speaker ann same.wav")


@pytest.mark.usefixtures("system")
def test_a_failed_import_keeps_the_branch_and_the_same_weights_keep_their_scores():
    refusal("import-branch --branch asv --overwrite --model", write("broken.onnx", "text"))
    assert "--overwrite" in refusal("import-branch --branch asv --model", onnx_speaker("copy.onnx"))
    run("import-branch --branch asv --overwrite --model copy.onnx", NO_VAD)
    Path("copy.onnx").unlink()
    assert run(VERIFY).json["accepted"]


@pytest.mark.usefixtures("system")
def test_a_system_without_a_cm_never_says_that_speech_is_genuine():
    shutil.rmtree("exp/cm")
    shutil.rmtree("exp/fusion")
    assert "--branch" in refusal("fuse")
    run("fuse --branch asv")
    found = attempt(VERIFY, "other.wav").json
    assert not found["checks_spoofs"]
    reasons = [decision["reason"] for decision in found["decisions"]]
    assert reasons == ["same speaker, not checked for spoofing", "another speaker"]
    run("pack pack")
    assert (
        "has no CM" in run("verify --enroll a.wav same.wav").out and "has no CM" in Path("pack/README.md").read_text()
    )


@pytest.fixture
def hub(monkeypatch):
    """A hub whose one repository, lab/model, lies in the returned folder at the commit abc123."""
    folder = Path("snapshots/abc123").resolve()
    folder.mkdir(parents=True)

    def find(name, revision=None, **_):
        if name != "lab/model" or revision not in (None, "v2", "abc123"):
            raise FileNotFoundError("404")
        return str(folder)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", find)
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda *given, **named: os.listdir(find(*given, **named)))
    return folder


@pytest.mark.slow
def test_a_model_comes_from_the_hub_by_id_file_and_revision(hub):
    onnx_speaker(hub / "small.onnx")
    run("import-branch --branch asv --model lab/model")
    model = run("info --json").json["branches"]["asv"]["model"]
    assert (model["source"], model["revision"]) == ("lab/model/small.onnx", "abc123")
    onnx_speaker(hub / "large.onnx", seed=1)
    assert "name one, as lab/model/large.onnx" in refusal("import-branch --branch second --model lab/model")
    run("import-branch --branch second --model lab/model/large.onnx --revision v2")
    assert run("info --json").json["branches"]["second"]["model"]["fingerprint"] != model["fingerprint"]
    assert "has no huge.onnx" in refusal("import-branch --branch third --model lab/model/huge.onnx")
    for source in ("lab/other", "lab/other/small.onnx", "lab/model --revision v3"):
        assert "could not be downloaded" in refusal("import-branch --branch third --model", source)
    tiny_transformer(hub, "ForXVector")
    run("import-branch --branch third --model lab/model")
    assert run("info --json").json["branches"]["third"]["model"]["kind"] == "transformers"


def test_a_config_names_the_model_and_another_model_does_not_inherit_its_front_end(prepared):
    onnx_speaker("conf/plain.onnx", metadata={})
    config = write("conf/mine.yaml", "asv: {pretrained: {model: plain.onnx, frontend: wespeaker}}")
    run("import-branch --branch asv --config", config)
    assert "import-branch" in refusal("train-branch --branch asv --exp other --config", config)
    other = (
        f"--exp other --branch asv --config {config} --set asv.pretrained.model={onnx_speaker('b.onnx', metadata={})}"
    )
    assert "does not say which front end" in refusal("import-branch", other)
    run("import-branch --set asv.pretrained.frontend=3d-speaker", other)
