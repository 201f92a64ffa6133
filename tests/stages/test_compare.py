import csv
import shutil
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.made_scores import adcf, add_branch, contents, made_experiment, made_set
from tests.support import SHARED, lines, needs_shared, refusal, run, shell, write

DEV, EVAL = (made_set(name, (60, 60, 60)) for name in ("dev", "eval"))
BOTH = "--scores a --scores b --key key"


def min_adcf(scores, labels):
    return adcf(scores, labels, np.append(scores, -np.inf)).min()


def two_files():
    """Two systems that share most of their errors."""
    made = made_set("eval", (60, 60, 60))
    first = made.rng.normal(2.0 * (made.labels == 0))
    second = first + 0.5 * (made.labels == 0) + 0.1 * made.noise()
    made.write_key("key")
    made.write_trial_scores("a", first)
    made.write_trial_scores("b", second)
    return made, first, second


def labelled(name, order=list):
    """The score file with a column of labels added."""
    return write(f"{name}.labelled", *order([f"{row} {key.split()[2]}" for row, key in zip(lines(name), lines("key"))]))


def test_the_interval_is_that_of_resampling_the_same_speakers_for_both():
    made, first, second = two_files()
    speakers, rng, drawn = np.arange(180) % 9, np.random.default_rng(0), []
    for _ in range(100):
        rows = np.concatenate([np.flatnonzero(speakers == speaker) for speaker in rng.integers(9, size=9)])
        drawn.append(min_adcf(second[rows], made.labels[rows]) - min_adcf(first[rows], made.labels[rows]))
    found = run("evaluate --json --bootstrap 100", BOTH).json
    [difference] = found["differences"]
    assert (difference["system"], difference["baseline"], difference["cm_eer"]) == ("b", "a", None)
    assert difference["min_adcf"] == pytest.approx(np.percentile(drawn, [2.5, 97.5]))
    observed = min_adcf(second, made.labels) - min_adcf(first, made.labels)
    assert difference["observed"]["min_adcf"] == pytest.approx(observed)
    alone = run("evaluate --json --bootstrap 100 --scores b --key key").json
    assert found["results"][1] == {"system": "b", "set": "key", **alone}
    assert found["seeds"] == found["mean_differences"] == []


def test_trials_are_matched_by_id_and_each_later_system_is_held_against_the_first():
    two_files()
    expected = run("evaluate --json --bootstrap 30", BOTH).json["differences"][0]["min_adcf"]
    files = f"--scores {labelled('a')} --scores {labelled('b', reversed)} --scores a.labelled"
    other, same = run("evaluate --json --bootstrap 30", files).json["differences"]
    assert other["min_adcf"] == expected
    assert (same["system"], same["baseline"], same["min_adcf"]) == ("a.labelled #2", "a.labelled #1", [0, 0])
    shown = run("evaluate --bootstrap 30", files).out
    assert "better" in shown.split("b.labelled")[-4] and "no clear difference" in shown


def test_other_trials_are_refused_with_their_ids():
    two_files()
    labelled("a")
    command = "evaluate --scores a.labelled --scores b.labelled"
    labelled("b", lambda rows: [*rows[2:], "x y 0.5 target"])
    message = refusal(command)
    assert "2 are only in a.labelled (s0 eval-0, s1 eval-1) and 1 are only in b.labelled (x y)" in message
    assert run(command, "--bootstrap 0 --key", write("common", *lines("key")[2:])).err.count("left out") == 2
    labelled("b", lambda rows: [rows[0].replace("target", "spoof"), *rows[1:]])
    assert "label 1 trials differently (s0 eval-0)" in refusal(command)
    write("b.labelled", "0.5 target", "0.25 spoof")
    assert "b.labelled has no ids" in refusal(command)


def test_options_that_do_not_fit_the_systems_are_refused():
    two_files()
    assert "cannot be mixed" in refusal("evaluate --exp exp", BOTH)
    assert "give each of them a --name" in refusal("evaluate --name x", BOTH)
    assert "several --scores" in refusal("evaluate --name x --scores a")
    assert "3 times for 2 --scores" in refusal("evaluate --cm a --cm a --cm a", BOTH)
    assert "2 times for 1 --scores" in refusal("evaluate --cm a --cm a --scores a")
    assert "needs two claimed speakers" in run("evaluate --bootstrap 0", BOTH).out


def test_each_file_has_its_own_cm_or_none():
    made, _, _ = two_files()
    made.write_utterance_scores("cm1", made.cm)
    made.write_utterance_scores("cm2", made.new_cm(spread=6))
    found = run("evaluate --json --bootstrap 30 --scores a --cm cm1 --cm - --cm cm2", BOTH).json
    without, worse = found["differences"]
    assert without["cm_eer"] is None and worse["cm_eer"][0] > 0


def test_runs_with_one_name_give_a_mean_and_a_deviation():
    made = made_set("eval", (60, 60, 60))
    options, values = [f"--key {made.write_key('key')}"], {"old": [], "new": []}
    for number, name in enumerate(["old", "new"] * 3):
        scores = made.rng.normal((1.0 if name == "old" else 4.0) * (made.labels == 0))
        options.append(f"--name {name} --scores {made.write_trial_scores(f'run{number}', scores)}")
        values[name].append(min_adcf(scores, made.labels))
    found = run("evaluate --json --bootstrap 30", *options).json
    for system in found["seeds"]:
        assert system["mean"]["min_adcf"] == pytest.approx(statistics.mean(values[system["system"]]))
        assert system["deviation"]["min_adcf"] == pytest.approx(np.std(values[system["system"]], ddof=1))
    assert [system["runs"][2] for system in found["seeds"]] == ["old #3", "new #3"]
    [difference] = found["mean_differences"]
    low, high = difference["min_adcf"]
    assert low < np.mean(values["new"]) - np.mean(values["old"]) < high < 0
    assert len(found["differences"]) == 5


def test_experiments_are_compared_on_each_common_set_and_left_unchanged():
    made_experiment(DEV, EVAL)
    shutil.copytree("exp", "other")
    run("fuse")
    both = "evaluate --json --bootstrap 20 --exp exp --exp other"
    assert "other has no fusion" in refusal(both)
    run("fuse --exp other --method sum --cost-model adcf2024")
    assert "different costs" in refusal(both)
    before = contents("exp") | contents("other")
    found = run(both, "--cost-model asvspoof5").json
    assert [(each["system"], each["set"]) for each in found["differences"]] == [("other", "eval"), ("other", "dev")]
    product = 1 / (1 + np.exp(-EVAL.asv)) / (1 + np.exp(-EVAL.cm))
    expected = min_adcf(EVAL.asv + EVAL.cm, EVAL.labels) - min_adcf(product, EVAL.labels)
    assert found["differences"][0]["observed"]["min_adcf"] == pytest.approx(expected)
    assert found["seeds"] == [] and contents("exp") | contents("other") == before

    add_branch("cm", "cm", [DEV], lambda made: -made.cm, exp="other")
    outcome = run(both, "--branch cm --cost-model asvspoof5")
    [difference] = outcome.json["differences"]
    assert (difference["system"], difference["set"]) == ("other/cm", "dev") and difference["cm_eer"][0] > 0.5
    assert "Left out eval: other has no current scores of cm" in outcome.err
    shown = run(both.replace("--json", "--metric eer"), "--branch cm --cost-model asvspoof5").out
    differences = shown.split("minus the first")[1]
    assert "CM-EER" in differences and "SV-EER" not in differences and "a-DCF" not in differences


@pytest.mark.slow
def test_experiments_that_differ_only_by_seed_are_found_and_reported(finished, config):
    for folder, settings in {"seed1": "", "margin": "--set training.margin=0.1", "copy": None}.items():
        shutil.copytree("exp", folder)
        if settings is not None:
            run(
                f"train-branch --exp {folder} --branch asv --overwrite --config {config} --set training.seed=1",
                settings,
            )
            run(f"score --exp {folder} data/dev data/eval")
            run(f"fuse --exp {folder}")
    command = "evaluate --json --bootstrap 20 --exp exp --exp seed1 --exp margin --exp copy --report report"
    outcome = shell(f"python -X importtime -m sasvkit {command}")
    assert " torch\n" not in outcome.err
    assert [system["runs"] for system in outcome.json["seeds"]] == [["exp", "seed1"]] * 2
    assert [each["system"] for each in outcome.json["mean_differences"]] == ["margin", "copy"] * 2
    settings = {row["Key"]: row for row in csv.DictReader(lines("report/tables/sasvkit-settings.csv"))}
    assert [settings["training.margin"][f"{name}/asv"] for name in ("exp", "margin")] == ["0.3", "0.1"]
    page = Path("report/report.html").read_text()
    assert all(part in page for part in ("All systems eval", "minus the first", "over seeds", "Training of seed1/asv"))


@needs_shared
@pytest.mark.slow
def test_on_2019_la_the_paired_interval_tells_apart_rules_whose_own_intervals_overlap():
    table = pd.read_csv(SHARED / "la19-scores/eval.tsv.gz", sep="\t")
    cm = 1 / (1 + np.exp(-table.cm_score))
    for name, scores in {"product": cm / (1 + np.exp(-table.asv_score)), "sum": (table.asv_score + 1) / 2 + cm}.items():
        table.assign(score=scores)[["spk", "utt", "score", "label"]].to_csv(name, sep=" ", header=False, index=False)
    found = run("evaluate --json --scores product --scores sum").json
    assert found["differences"][0]["min_adcf"] == pytest.approx([0.0024, 0.0051], abs=3e-4)
    product, normalized_sum = (result["intervals"]["min_adcf"] for result in found["results"])
    assert normalized_sum[0] < product[1]
