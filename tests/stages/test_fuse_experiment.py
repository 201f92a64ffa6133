import shutil
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import sasvkit
from sasvkit.base.records import ScoreStamp
from sasvkit.experiment.folder import Experiment
from sasvkit.fusion.fitted import Fusion
from tests.made_scores import add_branch, contents, made_experiment, made_set
from tests.support import lines, refusal, run, scores

COUNTS = (100, 100, 100)
DEV, MINE, EVAL = (made_set(name, COUNTS) for name in ("dev", "mine", "eval"))
GENUINE = made_set("genuine", (100, 100, 0))
SETS = (DEV, MINE, EVAL, GENUINE)


@pytest.fixture
def scored():
    made_experiment(*SETS)


def fuse(*options):
    return run("fuse --json", *options).json


def set_next_method(method):
    with Experiment(Path("exp")).changing_choices() as choices:
        choices.next_method = method


def test_the_rates_are_remembered_and_shown_with_their_bound():
    made_experiment(made_set("dev"), made_set("eval"))
    usual = run("fuse --json").json["operating_points"]["strict"]
    assert "too small to vouch for the wanted 0.1%" in run("fuse --nontarget-rate 0.001").out
    found = run("fuse --genuine-rejected 0.25 --json").json
    assert found["rates"] == {"nontarget": 0.001, "spoof": 0.01, "genuine": 0.25}
    strict = found["operating_points"]["strict"]
    assert strict["asv_threshold"] > usual["asv_threshold"] and strict["genuine_rejected"] >= 0.24
    assert "with 95% confidence" in run("info").out
    assert "give a fraction" in refusal("fuse --spoof-rate 1")

    new = made_set("eval")
    accepted = ((new.asv > strict["asv_threshold"]) & (new.cm > strict["cm_gate"])).reshape(3, -1).mean(1)
    shown = run("evaluate --bootstrap 0").out.partition("Errors at the operating point strict")[2]
    assert f"eval {1 - accepted[0]:.2%} {accepted[1]:.2%} {accepted[2]:.2%}" in " ".join(shown.split())


def test_a_plain_fuse_repeats_the_last_one(scored):
    first = fuse("--dev mine --method llr --cost-model adcf2024")
    assert (first["dev"]["name"], first["method"], first["cost_model"]) == ("mine", "llr", "adcf2024")
    assert fuse() == first
    changed = fuse("--method cascade")
    assert (changed["dev"]["name"], changed["cost_model"]) == ("mine", "adcf2024")


@pytest.mark.slow
def test_compare_uses_the_stored_dev_and_costs_and_writes_nothing(scored):
    fuse("--dev mine --method llr --cost-model adcf2024")
    before = contents("exp")
    compared = fuse("--compare")
    assert contents("exp") == before
    evaluated = {
        result["set"]: result for result in run("evaluate --json --report elsewhere --bootstrap 0").json["results"][:4]
    }
    assert compared["cost_model"] == "adcf2024"
    assert compared["rules"]["llr"]["eval"]["act_adcf"] == evaluated["eval"]["act_adcf"]
    costs = {method: results["mine"]["min_adcf"] for method, results in compared["rules"].items()}
    assert costs[compared["dev_choice"]] == min(costs.values())
    assert f"Dev chooses {compared['dev_choice']}." in run("fuse --compare").out


@pytest.mark.parametrize("fused_before", [True, False])
def test_a_dev_set_that_is_unknown_or_lacks_spoofs_is_refused(scored, fused_before):
    if fused_before:
        fuse()
    before = contents("exp")
    assert "use dev or eval or genuine or mine" in refusal("fuse --dev typo")
    assert "has no spoof trials" in refusal("fuse --dev genuine")
    assert contents("exp") == before


@pytest.mark.parametrize("lost", ["exp/*/dev", "data/dev"])
def test_without_its_dev_set_a_fusion_is_applied_but_never_changed(scored, lost):
    """A pack is such an experiment."""
    fuse()
    for path in Path().glob(lost):
        shutil.rmtree(path)
    before = contents("exp")
    for options in ("--cost-model adcf2024", "--method sum", "--method llr", "--branch asv"):
        assert "would erase the thresholds" in refusal("fuse", options)
    fuse("--method product")
    assert contents("exp") == before


def test_a_pack_fuses_new_lists_and_keeps_its_thresholds(finished):
    run("pack system")
    stored = Path("system/fusion/fusion.json").read_bytes()
    run("score --exp system data/eval")
    assert "would erase the thresholds" in refusal("fuse --exp system --cost-model adcf2024")
    run("fuse --exp system")
    assert Path("system/fusion/fusion.json").read_bytes() == stored
    np.testing.assert_allclose(scores("system/fusion/eval/scores"), scores("exp/fusion/eval/scores"), atol=1e-5)


def test_a_new_configs_rule_is_used_once(scored):
    fuse("--method sum")
    set_next_method("llr")
    assert fuse()["method"] == "llr"
    assert Experiment(Path("exp")).choices.next_method is None
    set_next_method("cascade")
    refusal("fuse --dev typo")
    assert fuse()["method"] == "cascade"
    set_next_method("llr")
    assert fuse("--method sum")["method"] == fuse()["method"] == "sum"


def test_a_new_branch_joins_unless_the_branches_were_named(scored):
    fuse()
    add_branch("second", "cm", SETS, lambda made: made.new_cm())
    assert set(fuse()["branches"]) == {"asv", "cm", "second"}
    fuse("--branch asv --branch second")
    again = run("fuse --json")
    assert set(again.json["branches"]) == {"asv", "second"}
    assert "To add cm" in again.err
    shutil.rmtree("exp/second")
    assert "chosen earlier with --branch" in refusal("fuse")


def test_a_rule_brings_back_the_asv_and_cm_branches_after_an_integrated_one(scored):
    add_branch("sasv", "sasv", SETS, lambda made: made.asv + made.cm / 20)
    assert fuse("--branch sasv")["method"] == fuse()["method"] == "none"
    assert "no CM" in refusal("fuse --format asvspoof5-track1")
    assert "llr" in fuse("--compare")["rules"]
    set_next_method("llr")
    assert set(fuse()["branches"]) == {"asv", "cm"}


def test_the_stored_weights_make_the_fused_scores_and_apply_to_files(scored):
    add_branch("another", "cm", SETS, lambda made: 30 * made.new_cm())
    ensemble = fuse()["ensembles"]["cm"]
    assert min(ensemble["weights"].values()) > 0
    cm = ensemble["offset"] + sum(w * scores(f"exp/{name}/eval/scores") for name, w in ensemble["weights"].items())
    np.testing.assert_allclose(scores("exp/fusion/eval/scores"), expit(EVAL.asv) * expit(cm), atol=1e-6)

    command = "fuse --exp exp --output out --asv exp/asv/eval/scores --cm exp/cm/eval/scores"
    assert "one --cm for each" in refusal(command)
    run(command, "--cm exp/another/eval/scores")
    assert lines("out") == lines("exp/fusion/eval/scores")
    assert "drop --cost-model" in refusal(command, "--cm exp/another/eval/scores --cost-model adcf2024")


def test_verify_equals_fuse_with_several_branches_for_a_task(finished, config):
    quick = "--set training.epochs=0 --set training.seed=3 --config"
    for task in ("asv", "cm"):
        run(f"train-branch --branch {task}2 --task {task}", quick, config)
    run("score data/dev")
    fuse("--method llr")
    # On so small a dev set one branch may get all the weight, so each is given some.
    fusion = Fusion.read(Path("exp/fusion/fusion.json"))
    for task, ensemble in fusion.ensembles.items():
        ensemble.weights, ensemble.offset = {task: 0.2, f"{task}2": 0.7}, 0.05
    fusion.write(Path("exp/fusion/fusion.json"))
    files = [f"--{name.rstrip('2')} exp/{name}/dev/scores" for name in fusion.branches]
    run("fuse --exp exp --output out", *files)
    system, audio = sasvkit.load(), dict(map(str.split, lines("data/dev/wav.scp")))
    for line in lines("out")[::4]:
        enrol, test, score = line.split()
        assert system.verify(audio[test], audio[enrol], all_scores=True).score == pytest.approx(float(score), abs=1e-3)


def test_a_branch_of_weight_zero_need_not_hear_audio(finished):
    trials = [line.split()[:2] for line in lines("data/dev/trials")]
    Path("constant").write_text("".join(f"{enrol} {test} 0.5\n" for enrol, test in trials))
    run("import-branch --branch constant --task cm --scores constant")
    run("score --branch constant data/dev")
    assert fuse()["ensembles"]["cm"]["weights"] == {"cm": 1, "constant": 0}
    audio = dict(map(str.split, lines("data/dev/wav.scp")))
    decision = sasvkit.load().verify(audio[trials[0][1]], audio[trials[0][0]], all_scores=True)
    assert decision.score == pytest.approx(scores("exp/fusion/dev/scores")[0], abs=1e-3)


@pytest.mark.parametrize("dev", ["dev", "genuine"])
def test_a_system_without_a_cm_must_be_asked_for_and_says_what_it_lacks(dev):
    add_branch("asv", "asv", SETS, lambda made: made.asv)
    assert "`sasvkit fuse --branch asv`" in refusal("fuse --dev", dev)
    assert "spoofs are not detected" in run("fuse --branch asv --dev", dev).out
    assert "spoofs are not detected" in run("fuse --json").err
    assert not Fusion.read(Path("exp/fusion/fusion.json")).checks_spoofs
    np.testing.assert_allclose(scores("exp/fusion/eval/scores"), EVAL.asv, atol=1e-6)
    assert "fusion (asv-only)" in run("evaluate --bootstrap 0").out
    assert "spoofs are not detected" in run("info").out

    add_branch("cm", "cm", SETS, lambda made: made.cm)
    assert fuse("--branch asv --branch cm --dev dev")["method"] == "product"
    assert Fusion.read(Path("exp/fusion/fusion.json")).checks_spoofs


def test_the_fusion_notes_a_narrowband_dev_set(scored):
    assert not fuse()["dev"]["narrowband"]
    path = Path("exp/cm/dev/scores.json")
    ScoreStamp.require(path).model_copy(update={"narrowband": True}).write(path)
    assert fuse()["dev"]["narrowband"]
