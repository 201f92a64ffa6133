import re
from pathlib import Path

import pytest

from tests.made_scores import adcf, add_branch, contents, made_experiment, made_set
from tests.support import lines, refusal, run, save, scores, shell, voice, write

DEV, EVAL = (made_set(name, (100, 100, 100)) for name in ("dev", "eval"))
ADCF2024 = (0.9, 0.5, 1)


def evaluate(*options):
    """The results by system and set. A report is there already, so none is drawn."""
    write("exp/report/RESULTS.md", "earlier")
    results = run("evaluate --json --bootstrap 0", *options).json["results"]
    return {(result["system"].split()[0], result["set"]): result for result in results}


def test_the_report_is_whole_and_needs_no_other_file(finished):
    found = run("evaluate --metric adcf --json").json["results"]
    expected = [(system, name) for system in ("fusion (product)", "asv", "cm") for name in ("dev", "eval")]
    assert [(result["system"], result["set"]) for result in found] == expected
    page = Path("exp/report/report.html").read_text()
    for part in ("DET curves", "decision boundary", "by attack", "Layer weights", "Dev EER", "95% intervals", "Cllr"):
        assert part in page
    assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', page)) == {"data:", "#"}
    assert any(f"{found[1]['min_adcf']:.4f}" in line for line in lines("exp/report/RESULTS.md"))


def test_a_partial_evaluation_leaves_the_report():
    made_experiment(DEV)
    run("fuse")
    write("exp/report/RESULTS.md", "earlier")
    before = contents("exp/report")
    for options in ("--branch cm --metric eer", "--cost-model adcf2024", "--bootstrap 0", "--asv-rates asvspoof5"):
        assert "Left exp/report as it is" in run("evaluate", options).err
    assert contents("exp/report") == before
    run("evaluate --metric eer --bootstrap 10")
    assert "min a-DCF" in Path("exp/report/RESULTS.md").read_text()


def test_devs_best_threshold_is_that_of_the_costs_in_use():
    made_experiment(DEV, EVAL)
    run("fuse --cost-model adcf2024")
    fused = scores("exp/fusion/eval/scores")
    thresholds = []
    for options, weights in [("", ADCF2024), ("--cost-model 0.9,0.05,0.05,9,1,1", (8.1, 0.05, 0.05))]:
        found = evaluate(options)
        assert found["fusion", "dev"]["act_adcf"] == found["fusion", "dev"]["min_adcf"]
        thresholds.append(found["fusion", "eval"]["threshold"])
        assert found["fusion", "eval"]["act_adcf"] == pytest.approx(adcf(fused, EVAL.labels, thresholds[-1], weights))
    assert thresholds[0] > thresholds[1]
    assert evaluate("--branch asv")["asv", "eval"]["cost_model"] == "adcf2024"


def test_a_cms_tdcf_uses_the_experiments_asv_scores():
    add_branch("cm", "cm", [DEV], lambda made: made.cm)
    assert evaluate()["cm", "dev"]["asv_rates"]["origin"] == "asvspoof5"
    add_branch("asv", "asv", [DEV], lambda made: made.asv)
    unfused = evaluate("--branch cm")["cm", "dev"]
    assert unfused["asv_rates"]["origin"] == "scores"
    add_branch("another", "asv", [DEV], lambda made: made.noise())
    run("fuse")
    found = evaluate()
    assert found["fusion", "dev"]["min_tdcf"] == found["cm", "dev"]["min_tdcf"] == unfused["min_tdcf"]
    assert evaluate("--branch cm")["cm", "dev"]["min_tdcf"] == unfused["min_tdcf"]


def test_fused_scores_that_were_edited_are_left_out():
    made_experiment(DEV, EVAL)
    run("fuse")
    write("exp/fusion/eval/scores", "s0 eval-0 1")
    assert [name for system, name in evaluate() if system == "fusion"] == ["dev"]


@pytest.mark.slow
def test_track_1_covers_the_utterances_that_no_trial_tests(finished):
    """The extra utterances are labelled against their sound, so that they show in every figure."""
    extra = {"x-fake": ("bonafide", "-", voice(1, 9, spoofed=True)), "x-real": ("spoof", "a09", voice(1, 9))}
    for name, (label, attack, samples) in extra.items():
        path = save(f"{name}.wav", samples).resolve()
        for file, value in {"wav.scp": path, "utt2label": label, "utt2attack": attack, "utt2spk": "x"}.items():
            write(f"data/eval/{file}", *lines(f"data/eval/{file}"), f"{name} {value}")
    key = write("data/eval/cm_trials", *lines("data/eval/utt2label"))
    assert "not every CM has scored" in refusal("fuse --format asvspoof5-track1")
    run("score data/eval")
    run("fuse --format asvspoof5-track1")
    submission = "exp/fusion/eval/submission-asvspoof5-track1.tsv"
    assert sorted(line.split()[0] for line in lines(submission)[1:]) == sorted(line.split()[0] for line in lines(key))

    options = "--json --by attack --bootstrap 20"
    expected = run(f"evaluate --scores {submission} --key {key}", options).json
    results = run("evaluate --asv-rates asvspoof5", options).json["results"]
    fused, cm = results[1], results[-1]
    assert expected["cm_eer"] > 0
    for found in (fused, cm):
        for name in ("cm_eer", "min_dcf", "act_dcf", "cllr"):
            assert found[name] == pytest.approx(expected[name])
        assert found["intervals"]["cm_eer"] == expected["intervals"]["cm_eer"]
    cells = [[(cell["values"], cell["cm_eer"]) for cell in it["breakdowns"]["attack"]] for it in (fused, expected)]
    assert cells[0] == cells[1]


@pytest.mark.slow
def test_neither_fuse_nor_evaluate_imports_torch(finished):
    for command in ("fuse --method llr", "evaluate --metric adcf", "info", "--help"):
        imported = shell(f"python -X importtime -m sasvkit {command}").err
        assert " typer\n" in imported
        assert " torch\n" not in imported
    assert " numpy\n" not in imported
