"""The user's own head and losses. `mine.py` and its settings are the examples of docs/extending.md."""

import re
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import sasvkit
from sasvkit.base.config_file import load_config
from tests.support import ROOT, lines, refusal, run, shell, voice, write
from tests.training.support import kill_after, record, weights

slow = pytest.mark.slow
PAGE = (ROOT / "docs/extending.md").read_text()
CODE, SETTINGS = (re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1] for language in ("python", "yaml"))
NOTES_EACH_RUN = "open('ran', 'w').close()"
SHORT = "--set training.epochs=1 --set training.warmup.epochs=4 --set runtime.checkpoint_seconds=0"


@pytest.fixture
def own(prepared, config):
    write("conf/mine.py", CODE, NOTES_EACH_RUN)
    write("conf/mine.yaml", f"base: {config}", SETTINGS)
    return f"train-branch --branch asv --config conf/mine.yaml {SHORT}"


def test_the_examples_train_and_score_and_run_only_when_allowed(own):
    assert len(CODE.splitlines()) <= 30
    assert "add --allow-code" in refusal(own)
    assert not Path("ran").exists()
    run(own, "--allow-code")
    assert weights(branch="asv")["head.attention.0.weight"].shape == (64, 32)
    assert load_file("exp/asv/loss.safetensors")["speaker_loss.loss.prototypes"].shape == (8, 16)
    history = record(branch="asv").history
    assert history[-1].loss < 0.6 * history[0].loss

    shutil.copytree("exp", "copy")
    Path("ran").unlink()
    assert "add --allow-code" in refusal("score --exp copy data/eval")
    assert "add --allow-code" in refusal("train-branch --exp copy --branch asv --overwrite")
    assert "add --allow-code" in refusal("train-branch --exp new --branch asv --set training.init_from=copy")
    run("info --exp copy")
    assert not Path("ran").exists()
    run("score data/eval")
    run("score --exp copy data/eval --allow-code")
    assert lines("copy/asv/eval/scores") == lines("exp/asv/eval/scores")


@slow
def test_a_resumed_run_stays_allowed_but_other_code_does_not(own):
    kill_after(2, f"{own} --allow-code --set training.accumulation=2")
    run("train-branch --branch asv")
    write("other.py", CODE)
    assert "add --allow-code" in refusal(own, "--overwrite --set model.head=other:AttentiveMean")
    shutil.move("exp", "moved")
    assert "already trained" in run(own, "--exp moved --allow-code --set training.accumulation=2").err
    run("score --exp moved data/eval")


@slow
def test_a_pack_holds_only_the_name_and_its_other_branches_need_no_permission(own, config):
    run(own, "--allow-code")
    run("train-branch --branch cm --config", config, SHORT)
    run("score data/dev data/eval")
    run("fuse")
    run("pack system")
    assert "head: mine.py:AttentiveMean" in Path("system/asv/config.yaml").read_text()
    Path("ran").unlink()
    clip = voice(1, 0)
    assert sasvkit.load("system").detect(clip, 16_000) == sasvkit.load("system", precision="fp32").detect(clip, 16_000)
    assert "add --allow-code" in refusal("extract --exp system --branch asv data/eval")
    assert "add --allow-code" in refusal("export --exp system")
    assert not Path("ran").exists()
    write("mine.py", CODE)
    run("score --exp system --branch asv data/eval --allow-code")
    assert lines("system/asv/eval/scores") == lines("exp/asv/eval/scores")
    told = run("train-branch --exp new --branch asv --set training.init_from=system --allow-code", SHORT).err
    assert "8 from its mean embeddings" in told


@slow
def test_the_file_may_be_edited_as_long_as_the_head_does_the_same(own):
    run(own, "--allow-code")
    write("conf/mine.py", CODE, "# a note")
    run("extract --branch asv data/dev")
    for old, new in [("nn.Tanh()", "nn.Softplus()"), ("self.attention", "self.weights")]:
        write("conf/mine.py", CODE.replace(old, new))
        assert "have changed since" in refusal("extract --branch asv data/eval")


@slow
def test_run_sh_passes_the_permission_on(own):
    command = f"bash {ROOT}/egs/demo/run.sh --workdir . --stage 3 --ngpu 0 --config conf/mine.yaml {SHORT}"
    assert "add --allow-code" in shell(command, code=2).err
    assert "min a-DCF" in shell(f"{command} --allow-code").out


SPOOF_LOSS = """
from torch import nn

class Loss(nn.Module):
    def __init__(self, size):
        super().__init__()

    def forward(self, embeddings, logits, classes):
        return {}
"""


@slow
def test_a_spoof_loss_for_each_clip_is_weighted_as_the_built_in_one_is(train):
    write("spoof.py", SPOOF_LOSS.format("nn.functional.cross_entropy(logits, classes, reduction='none')"))
    run(train(), "--set training.spoof_loss=spoof:Loss --allow-code")
    run(train(), "--exp built-in")
    assert record().history[0].loss == pytest.approx(record("built-in").history[0].loss, rel=1e-3)
    shutil.copytree("exp", "copy")
    run("score --exp copy data/eval")  # scoring runs no loss


@slow
@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("model.head=absent:Head", "", "the module absent is not found"),
        ("model.head=bad:Absent", "", "has no attribute 'Absent'"),
        ("model.head=bad:CosFace", CODE, "must be a subclass of sasvkit.models.heads.Head"),
        ("model.head=bad:AttentiveMean --set model.head_settings.hiden=3", CODE, "keyword argument 'hiden'"),
        ("model.head=bad:AttentiveMean", CODE.replace("self.embed", "self.other"), "must set `size` and `embed`"),
        ("model.head=bad:AttentiveMean", CODE.replace(".sum(dim=1)", ".sum(dim=2)"), "bad.py:AttentiveMean failed"),
        ("model.head=bad:AttentiveMean", CODE.replace("width, self.size", "width, 3"), "must give (windows, 16)"),
        ("model.head=bad:AttentiveMean", CODE.replace("streams[0]", "F.dropout(streams[0])"), "other values each time"),
        ("model.head=bad:AttentiveMean", CODE.replace("streams[0]", "exit(0)"), "bad.py:16 (SystemExit"),
        ("training.spoof_loss=bad:Loss", SPOOF_LOSS.format("embeddings.mean()"), "does not depend on the logits"),
        ("training.spoof_loss=bad:Loss", SPOOF_LOSS.format("logits"), "one for each example"),
    ],
    ids=range(11),
)
def test_mistakes_in_the_code_are_named_before_training(train, setting, code, message):
    write("bad.py", code)
    assert message in refusal(train(), "--allow-code --set", setting)
    assert not Path("exp/cm/config.yaml").exists()


def test_settings_belong_to_their_class():
    path = write("a.yaml", "model: {head: 'a:First', head_settings: {rate: 1e-3, name: e3}}")
    assert load_config("asv", path).model.head_settings == {"rate": 0.001, "name": "e3"}
    assert load_config("asv", path, ["model.head=mhfa"]).model.head_settings == {}
    assert load_config("asv", path, ["model.head_settings.n=1", "model.head=a:Other"]).model.head_settings == {"n": 1}
    assert "only for your own class" in refusal("config --set model.head_settings.n=1")
    assert "module:Class" in refusal("config --set training.spoof_loss=focal")
