from pathlib import Path

import numpy as np
import pytest

from tests.made_scores import DEV_FILES, adcf, made_set
from tests.support import refusal, run, scores, write

TRIALS = [
    ("s1", "t1", 0.9, "target"),
    ("s2", "t2", 0.4, "target"),
    ("s1", "t2", 0.5, "nontarget"),
    ("s2", "t1", 0.1, "nontarget"),
    ("s1", "f1", 0.6, "spoof"),
    ("s2", "f2", 0.2, "spoof"),
]
MIN_ADCF = (0.095 / 2 + 0.5 / 2) / 0.595  # both targets pass, with one non-target and one spoof
EVAL = made_set("eval")


def four_columns(trials=TRIALS):
    return write("scores", *(" ".join(map(str, trial)) for trial in trials))


def evaluate(*options):
    return run("evaluate --json --scores", *options).json


def test_kaldi_official_and_adcf_files_agree():
    write("kaldi", *(f"{enrol} {test} {score}" for enrol, test, score, _ in TRIALS))
    write("key", *(f"{enrol} {test} {label}" for enrol, test, _, label in reversed(TRIALS)))
    official = ["spk\tfilename\tcm-score\tasv-score\tsasv-score"]
    official_key = ["spk\tfilename\tcm-label\tasv-label"]
    for enrol, test, score, label in TRIALS:
        official.append(f"{enrol}\t{test}\t-\t-\t{score}")
        official_key.append(f"{enrol}\t{test}\t{'spoof' if label == 'spoof' else 'bonafide'}\t{label}")
    write("official", *official)
    write("official-key", *official_key)
    for files in (four_columns(), "kaldi --key key", "official --key official-key"):
        found = evaluate(files)
        assert (found["min_adcf"], found["sv_eer"], found["cost_model"]) == (pytest.approx(MIN_ADCF), 0.5, "asvspoof5")


def test_track_1_files():
    write("scores", "filename\tcm-score", "a\t3", "b\t-1", "c\t0", "d\t-4")
    write("key", "filename\tcm-label", "a\tbonafide", "b\tbonafide", "c\tspoof", "d\tspoof")
    found = evaluate("scores --key key")
    assert [found[key] for key in ("cm_eer", "min_dcf", "act_dcf")] == pytest.approx([0.5, 0.5, 1.45])


def test_a_cm_file_with_its_own_labels_is_judged_on_all_its_utterances():
    write(
        "cm", "t1 - bonafide 3", "t2 - bonafide 2", "f1 A spoof -1", "f2 A spoof -2", "x - bonafide -5", "y A spoof 5"
    )
    assert evaluate(four_columns(), "--cm cm")["cm_eer"] == pytest.approx(1 / 3)


def test_the_users_own_costs():
    assert evaluate(four_columns(), "--cost-model 0.5,0.5,0,1,1,1")["min_adcf"] == 0.5
    assert "add up to 1" in refusal("evaluate --cost-model 1,1,1,1,1,1 --scores scores")


def test_fused_scores_bring_their_costs_and_their_threshold_serves_no_others():
    made_set("dev").files()
    fusion = run("fuse --json --cost-model adcf2024 --output out", EVAL.files(), DEV_FILES).json
    threshold = fusion["operating_points"]["adcf"]["threshold"]
    found = evaluate("out --key eval.key")
    assert (found["cost_model"], found["threshold_origin"]) == ("adcf2024", "dev")
    assert found["act_adcf"] == pytest.approx(adcf(scores("out"), EVAL.labels, threshold, (0.9, 0.5, 1)))
    other = evaluate("out --key eval.key --cost-model asvspoof5")
    assert other["act_adcf"] is None
    assert "this cost model" in other["unavailable"]["act_adcf"]
    assert evaluate("out --key eval.key --threshold 0.3")["threshold"] == 0.3
    EVAL.write_trial_scores("out", EVAL.asv)
    assert evaluate("out --key eval.key")["threshold_origin"] == "Bayes"


def test_metrics_that_lack_a_class_say_so():
    assert "needs spoof trials" in run("evaluate --scores", four_columns(TRIALS[:4])).out
    found = evaluate("scores")
    assert (found["min_adcf"], found["sv_eer"]) == (None, 0.5)
    assert "nontarget and spoof trials" in run("evaluate --scores", four_columns(TRIALS[:1])).out


def test_a_key_of_another_set_or_with_unscored_trials_is_refused():
    assert "different sets" in refusal("evaluate --key", write("key", "x y target"), "--scores", four_columns())
    assert "1 of the 2 trials" in refusal("evaluate --scores scores --key", write("key", "s1 t1 target", "x y spoof"))


@pytest.mark.parametrize("options", ["", "--json", "--metric adcf"])
def test_scores_where_higher_means_spoof_are_pointed_out(options):
    values = {"bonafide": [-2.0, -1.5, -0.9, 0.2], "spoof": [-0.4, 1.0, 1.5, 2.0]}
    for sign, eer in [(1, 0.75), (-1, 0.25)]:
        rows = [f"u{score} - {label} {sign * score}" for label in values for score in values[label]]
        said = run("evaluate --scores", write("scores", *rows), options).err
        assert said.count("higher seems to mean spoof") == said.count("negate") == (sign == 1)
        assert evaluate("scores")["cm_eer"] == eer


def test_reversed_parts_are_named():
    files = EVAL.files(asv=-EVAL.asv)
    assert evaluate("eval.asv --key eval.key")["reversed"] == ["scores"]
    EVAL.write_trial_scores("out", EVAL.asv)
    assert "The ASV scores of out" in run("evaluate --scores out --key eval.key", files).err


def test_tdcf_names_its_asv_rates_and_takes_them_from_asv_scores_if_there_are_any():
    EVAL.files()
    command = "eval.cm --key eval.key --metric tdcf"
    assert "ASVspoof5 organisers' ASV system: 1.88% misses" in run("evaluate --scores", command).out
    assert "the ASV scores at their EER threshold" in run("evaluate --scores", command, "--asv eval.asv").out
    found = evaluate(command, "--asv eval.asv")
    miss, nontarget, spoof, _ = found["asv_rates"].values()
    threshold = np.sort(EVAL.asv[:1000])[499]  # with classes of one size, errors are equal at the median
    accepted = (threshold <= EVAL.asv).reshape(3, 500).mean(1)
    assert [1 - miss, nontarget, spoof] == pytest.approx(accepted)
    assert found["min_tdcf"] == evaluate(command, f"--asv-rates {miss},{nontarget},{spoof}")["min_tdcf"]
    assert evaluate(command, "--asv eval.asv --asv-rates asvspoof5")["min_tdcf"] == evaluate(command)["min_tdcf"]


def test_tdcf_from_asvspoof_2019s_two_score_files():
    write("cm", "a - bonafide 3", "b - bonafide -1", "c A01 spoof 0", "d A01 spoof -4")
    rows = {"bonafide target": [3, 6, 7, 8], "bonafide nontarget": [0.5, 1, 2, 5], "A01 spoof": [0.5, 9]}
    write("asv", *(f"{labels} {score}" for labels in rows for score in rows[labels]))
    assert evaluate("cm --asv asv")["asv_rates"] == {"miss": 0, "nontarget": 0.25, "spoof": 0.5, "origin": "scores"}


def test_an_attack_divides_only_the_spoofs_and_a_codec_all_classes():
    write("utt2attack", "f1 A1", "f2 A2")
    write("utt2codec", "t1 -", "f1 -", "t2 C1", "f2 C1")
    found = evaluate(four_columns(), "--by attack --by codec --by attack,codec")["breakdowns"]

    def counts(by):
        return {cell["values"][0]: list(cell["trials"].values()) for cell in found[by]}

    assert counts("attack") == {"A1": [2, 2, 1], "A2": [2, 2, 1]}
    assert counts("codec") == {"-": [1, 1, 1], "C1": [1, 1, 1]}
    assert [cell["spf_eer"] for cell in found["attack"]] == [0.75, 0]
    assert [cell["min_adcf"] is None for cell in found["attack,codec"]] == [False, True, True, False]
    assert "by attack,codec: min a-DCF" in run("evaluate --scores scores --by attack,codec").out


def test_users_text_stays_text():
    write("utt2attack", "f1 <b>x</b>", "f2 [red]=1+1|\x1b[2J")
    shown = run("evaluate --by attack --report report --scores", four_columns()).out
    assert "<b>x</b>" in shown
    assert "[red]=1+1|\\x1b[2J" in shown
    page, markdown = Path("report/report.html").read_text(), Path("report/RESULTS.md").read_text()
    assert "<b>" not in page + markdown
    assert "&lt;b&gt;x" in page
    assert "\\[red\\]=1+1\\|" in markdown
