import re
from pathlib import Path

import pytest

from tests.support import lines, refusal, run, shell, write

TRIALS = [
    ("s1", "t1", 0.9, "target"),
    ("s2", "t2", 0.4, "target"),
    ("s1", "t2", 0.5, "nontarget"),
    ("s2", "t1", 0.1, "nontarget"),
    ("s1", "f1", 0.6, "spoof"),
    ("s2", "f2", 0.2, "spoof"),
]
MIN_ADCF = (0.095 / 2 + 0.5 / 2) / 0.595  # both targets pass, with one non-target and one spoof


def four_columns(trials=TRIALS):
    return write("scores", *(" ".join(map(str, trial)) for trial in trials))


def test_kaldi_official_and_adcf_files_agree():
    write("kaldi", *(f"{a} {b} {score}" for a, b, score, _ in TRIALS))
    write("key", *(f"{a} {b} {label}" for a, b, _, label in reversed(TRIALS)))
    write(
        "official", "spk\tfilename\tcm-score\tasv-score\tsasv-score", *(f"{a}\t{b}\t-\t-\t{s}" for a, b, s, _ in TRIALS)
    )
    keyed = (f"{a}\t{b}\t{'spoof' if label == 'spoof' else 'bonafide'}\t{label}" for a, b, _, label in TRIALS)
    write("official-key", "spk\tfilename\tcm-label\tasv-label", *keyed)
    for files in (f"{four_columns()}", "kaldi --key key", "official --key official-key"):
        found = run(f"evaluate --json --scores {files}").json
        assert (found["min_adcf"], found["sv_eer"], found["cost_model"]) == (pytest.approx(MIN_ADCF), 0.5, "asvspoof5")


def test_track_1_files():
    write("scores", "filename\tcm-score", "a\t3", "b\t-1", "c\t0", "d\t-4")
    write("key", "filename\tcm-label", "a\tbonafide", "b\tbonafide", "c\tspoof", "d\tspoof")
    found = run("evaluate --json --scores scores --key key").json
    assert [found[key] for key in ("cm_eer", "min_dcf", "act_dcf")] == pytest.approx([0.5, 0.5, 1.45])


def test_the_users_own_costs():
    assert run("evaluate --json --cost-model 0.5,0.5,0,1,1,1 --scores", four_columns()).json["min_adcf"] == 0.5
    assert "add up to 1" in refusal("evaluate --cost-model 1,1,1,1,1,1 --scores scores")


def test_metrics_that_lack_a_class_say_so():
    assert "needs spoof trials" in run("evaluate --scores", four_columns(TRIALS[:4])).out
    found = run("evaluate --json --scores scores").json
    assert found["min_adcf"] is None and found["sv_eer"] == 0.5
    assert "nontarget and spoof trials" in run("evaluate --scores", four_columns(TRIALS[:1])).out


def test_a_key_of_another_set_or_with_unscored_trials_is_refused():
    assert "different sets" in refusal("evaluate --key", write("key", "x y target"), "--scores", four_columns())
    assert "1 of the 2 trials" in refusal("evaluate --scores scores --key", write("key", "s1 t1 target", "x y spoof"))


def test_an_attack_cuts_only_spoofs_and_a_codec_all_classes():
    write("utt2attack", "f1 A1", "f2 A2")
    write("utt2codec", "t1 -", "f1 -", "t2 C1", "f2 C1")
    found = run("evaluate --json --by attack --by codec --by attack,codec --scores", four_columns()).json["breakdowns"]
    counts = {by: {" ".join(cell["values"]): [*cell["trials"].values()] for cell in found[by]} for by in found}
    assert counts["attack"] == {"A1": [2, 2, 1], "A2": [2, 2, 1]}
    assert counts["codec"] == {"-": [1, 1, 1], "C1": [1, 1, 1]}
    assert [cell["min_adcf"] is None for cell in found["attack,codec"]] == [False, True, True, False]


def test_users_text_stays_text():
    write("utt2attack", "f1 <b>x</b>", "f2 [red]=1+1|\x1b[2J")
    shown = run("evaluate --by attack --report report --scores", four_columns()).out
    assert "<b>x</b>" in shown and "[red]=1+1|\\x1b[2J" in shown
    page, markdown = Path("report/report.html").read_text(), Path("report/RESULTS.md").read_text()
    assert "<b>" not in page + markdown and "&lt;b&gt;x" in page and "\\[red\\]=1+1\\|" in markdown


def test_the_experiments_report_is_whole_and_needs_no_other_file(finished):
    found = run("evaluate --metric adcf --json").json["results"]
    assert [(result["system"], result["set"]) for result in found] == [
        (system, name) for system in ("fusion (product)", "asv", "cm") for name in ("dev", "eval")
    ]
    page = Path("exp/report/report.html").read_text()
    for part in ("DET curves", "decision boundary", "by attack", "Layer weights", "Dev EER", "95% intervals"):
        assert part in page
    assert set(re.findall(r'(?:src|href)="(data:|#|[^"]*)', page)) == {"data:", "#"}
    assert any(f"{found[1]['min_adcf']:.4f}" in line for line in lines("exp/report/RESULTS.md"))


def test_neither_fuse_nor_evaluate_imports_torch(finished):
    for command in ("fuse --method llr", "evaluate --metric adcf", "info", "--help"):
        imported = shell(f"python -X importtime -m sasvkit {command}").err
        assert " typer\n" in imported and " torch\n" not in imported
    assert " numpy\n" not in imported
