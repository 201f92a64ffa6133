"""The settings that run.sh chooses, without running its stages."""

import shlex
import shutil
from pathlib import Path

import pytest

from sasvkit.base.config_file import load_config
from tests.support import refusal, run, write

pytestmark = pytest.mark.usefixtures("finished")
PLAN = "plan --workdir . --default-config default.yaml --stage 3 --save"


@pytest.fixture(autouse=True)
def _configs(config):
    write("default.yaml", "system: {fusion: product}")
    write("mine.yaml", f"base: {config}")
    write("ablation.yaml", f"base: {config}", "model: {refiner: false}", "system: {fusion: sum}")


def variables(shell):
    assignments = (line.partition("=") for line in shell.splitlines())
    return {name: shlex.split(value.strip("()")) for name, _, value in assignments}


def plan(*options, exp="exp"):
    return variables(run(PLAN, "--exp", exp, *options).out)


def settings(exp="exp", task="asv"):
    return load_config(task, Path(exp, "settings.yaml"))


def fused_by():
    return run("fuse --json").json["method"]


def test_each_experiment_keeps_its_own_settings():
    plan("--config mine.yaml")
    assert plan("--config ablation.yaml", exp="ablation")["trained"] == ["asv:asv", "cm:cm"]
    assert plan()["continued"] == ["asv:asv", "cm:cm"]
    assert fused_by() == "product" and settings().model.refiner
    plan(exp="ablation")
    assert not settings("ablation").model.refiner


def test_a_new_experiment_starts_from_the_first_and_assignments_add_up():
    plan("--config mine.yaml --set runtime.workers=3")
    plan("--set training.seed=5", exp="second")
    plan("--set training.lr=0.5", exp="second")
    second = settings("second")
    assert (second.model.embedding, second.runtime.workers, second.training.seed, second.training.lr) == (16, 3, 5, 0.5)
    plan("--config mine.yaml", exp="second")
    assert settings("second").training.seed == 0


def test_an_edited_config_counts_until_there_is_something_to_lose(config):
    for exp in ("exp", "fresh"):
        plan("--config mine.yaml", exp=exp)
    write("mine.yaml", f"base: {config}", "system: {fusion: sum}")
    plan(exp="fresh")
    assert settings("fresh").system.fusion == "sum"
    assert "give it with --config" in run(PLAN, "--exp exp").err
    assert fused_by() == "product"
    Path("mine.yaml").unlink()
    plan()
    assert settings().model.embedding == 16


def test_settings_that_stage_3_would_refuse_are_not_stored():
    plan("--config mine.yaml")
    assert "(model.refiner was True)" in refusal(PLAN, "--exp exp --config ablation.yaml")
    assert "it is not Wespeaker" in refusal(PLAN, "--exp exp --config hybrid.yaml")
    assert settings().model.refiner and fused_by() == "product"
    assert plan("--config ablation.yaml --overwrite")["trained"] == ["asv:asv", "cm:cm"]


def test_a_rule_or_cohort_chosen_by_hand_stays_until_the_settings_ask_for_one():
    plan("--config mine.yaml")
    run("score data/dev data/eval", *plan()["score_options"])
    run("fuse --method cascade")
    assert plan("--set runtime.workers=0")["score_options"] == []
    assert fused_by() == "cascade"
    plan("--set system.fusion=llr --set system.as_norm=4")
    assert plan()["score_options"] == ["--as-norm", "4"]
    assert fused_by() == "llr"


def test_the_settings_file_of_format_1_is_taken_over(corpus):
    """It named the last config of any experiment, so each experiment's own branches know better."""
    config = Path("ablation.yaml").resolve()
    write(".settings", f"corpus {corpus}", f"config {config}", "submission wildspoof", "set training.seed=9")
    assert plan()["corpus"] == [str(corpus)]
    assert (settings().model.refiner, settings().training.seed, fused_by()) == (True, 0, "product")
    shutil.rmtree("exp")
    plan()
    assert (settings().model.refiner, settings().training.seed) == (False, 9)


def test_a_config_with_pretrained_models_has_them_imported():
    found = plan("--config hybrid.yaml", exp="hybrid")
    assert (found["imported"], found["trained"], found["augmented"]) == (
        ["asv:asv"],
        ["cm:cm"],
        ["acoustic:data/train", "transmission:data/train", "vocoded:data/train"],
    )
    assert "github.com/clovaai/aasist" in refusal(PLAN, "--exp gated --config soft-gating.yaml")
    weights = write("weights/AASIST.pth")
    for pairing in ("", "-redimnet", "-tcm", "-redimnet-tcm"):
        found = plan(f"--config soft-gating{pairing}.yaml --set cm.pretrained.model={weights}", exp="gated")
        assert (found["imported"], found["trained"]) == (["asv:asv", "cm:cm"], [])
        assert settings("gated", "cm").pretrained.model == str(weights.resolve())
    redimnet = settings("gated").pretrained
    assert Path(redimnet.model.removesuffix(":embed")).is_file() and redimnet.frontend is None


def test_further_corpora_are_prepared_from_their_own_folder_and_feed_only_the_cm(config, corpus):
    protocol, fakes = write("conf/la/dev.txt").resolve(), Path("it's fake").resolve()
    fakes.mkdir()
    write("conf/mixed.yaml", f"base: {config}", "corpora: {la: {path: la/dev.txt, trim_silence: true, use: dev}}")
    command = ["plan --workdir . --default-config default.yaml --exp new --config conf/mixed.yaml --corpus", corpus]
    command += ["--set corpora.tts.weight=2 --set training.augment.noise=0.5 --set", Path("corpora.tts.path=it's fake")]
    found = variables(run(*command).out)
    assert [shlex.split(arguments) for arguments in found["preparations"]] == [
        ["cm-protocol", str(protocol), "--name=la", "--trim-silence"],
        ["cm-folder", str(fakes), "--name=tts"],
    ]
    assert found["augmented"] == ["noise:data/train", "noise:data/tts"]
    options = ["--train=data/train", "--train=data/tts:2.0", "--dev=data/dev", "--dev=data/la"]
    assert found["set_options"] == [f"cm:{option}" for option in options]
    fakes.rmdir()
    assert "corpora.tts.path" in refusal(*command)


def test_a_prepared_set_is_trained_on_but_not_scored_and_changes_no_finished_branch():
    shutil.copytree("data/eval", "data/more")
    options = "--config mine.yaml --set corpora.more.tasks=[asv]"
    assert "other sets or weights" in refusal(PLAN, "--exp exp", options)
    assert not Path("exp/settings.yaml").exists()
    found = plan(options, "--overwrite")
    assert "asv:--train=data/more" in found["set_options"]
    assert found["sets"] == ["data/dev", "data/eval"]
    assert plan("--set corpora.more=null --overwrite")["set_options"] == []


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("corpora.tts.wieght=2", "did you mean corpora.tts.weight?"),
        ("corpora.tts.weight=0", "greater than 0"),
        ("corpora.tts.weight=2", "data/tts is not prepared"),
        ("corpora.eval.weight=2", "cannot name a set"),
        ("corpora.train.path=.", "takes only a weight"),
    ],
)
def test_mistakes_in_corpora_are_named(assignment, message):
    assert message in refusal(PLAN, "--exp new --config mine.yaml --set", assignment)


def test_the_choice_to_compile_reaches_stage_4():
    assert plan("--config mine.yaml")["compile_options"] == []
    assert plan("--set runtime.compile=false")["compile_options"] == ["--no-compile"]


def test_a_recipes_gate_is_used_once_and_a_later_choice_stays():
    plan("--config mine.yaml --set system.genuine_rejected=0.1")
    assert run("fuse --json").json["rates"]["genuine"] == 0.1
    run("fuse --genuine-rejected 0.02")
    plan()
    assert run("fuse --json").json["rates"]["genuine"] == 0.02
    assert "must be from" in refusal(PLAN, "--exp exp --set system.genuine_rejected=3")
