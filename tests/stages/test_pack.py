import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest

from tests.support import lines, refusal, run, save, tiny_conformer, voice

pytestmark = pytest.mark.usefixtures("finished")
QUICK = "--set training.epochs=1 --set training.warmup.epochs=0"


@pytest.fixture
def verify():
    return f"verify --json --enroll {save('a.wav', voice(1, 0))} {save('b.wav', voice(1, 1))}"


def test_a_pack_decides_alike_without_the_experiment_and_holds_no_one(verify):
    run("score data/dev data/eval --as-norm 4")
    run("fuse --method llr")
    run("enroll ann a.wav")
    expected = run(verify).json
    run("pack system")
    for folder in ("exp", "data"):
        shutil.rmtree(folder)
    assert run(verify, "--exp system").json == expected
    assert {path.suffix for path in Path("system").rglob("*.*")} == {".md", ".json", ".yaml", ".safetensors"}
    card = Path("system/README.md").read_text()
    assert all(part in card for part in ("min a-DCF", "revision", "32 utterances", "strict"))


def test_a_pack_loads_by_hub_id(verify, monkeypatch):
    run("pack hosted")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: {"lab/system": "hosted"}[name])
    assert run(verify, "--exp lab/system").json == run(verify).json
    assert "--speakers" in refusal("enroll ann a.wav --exp lab/system")
    assert "could not be downloaded" in refusal(verify, "--exp lab/other")


def test_packing_again_keeps_enrolled_speakers(verify):
    run("pack system")
    run("enroll ann a.wav --exp system")
    assert "--overwrite" in refusal("pack system")
    assert "not empty" in refusal("pack data --overwrite")
    run("pack system --overwrite")
    assert run("verify --json --exp system --speaker ann b.wav").json["accepted"]


def test_an_attached_branch_leaves_the_others_bit_identical(config):
    before = [lines(f"exp/{branch}/eval/scores") for branch in ("asv", "cm")]
    run("train-branch --exp elsewhere --branch asv --set model.layers=2", QUICK, "--config", config)
    assert "exists" in refusal("attach elsewhere/asv")
    run("attach elsewhere/asv --branch second")
    for branch in ("asv", "cm"):
        shutil.rmtree(f"exp/{branch}/eval")
    run("score data/dev data/eval")
    assert [lines(f"exp/{branch}/eval/scores") for branch in ("asv", "cm")] == before
    assert list(run("fuse --json").json["branches"]) == ["asv", "second", "cm"]


def test_another_backbone_and_a_newer_format_are_refused(config):
    other = tiny_conformer("other", seed=1)
    run(f"train-branch --exp elsewhere --branch asv --set model.backbone={other}", QUICK, "--config", config)
    assert "another backbone" in refusal("attach elsewhere/asv --branch second")
    fusion = Path("exp/fusion/fusion.json")
    fusion.write_text(json.dumps(json.loads(fusion.read_text()) | {"version": 2}))
    assert "upgrade sasvkit" in refusal("fuse")


def test_info_shows_sizes_and_states():
    found = run("info --json").json
    assert found["branches"]["asv"]["parameters"]["prompts"] == 3 * 23 * 32
    assert found["branches"]["cm"]["scores"] == {"dev": "current", "eval": "current"}
    assert "2,208" in run("info").out
