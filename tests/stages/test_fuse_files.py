import gzip
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from tests.made_scores import DEV_FILES, contents, made_set
from tests.support import lines, refusal, run, scores, write

DEV = made_set("dev")
EVAL = made_set("eval")


def test_without_dev_files_are_matched_by_id_and_averaged():
    shown = run("fuse --output out", EVAL.files(), EVAL.files(EVAL.asv / 2, EVAL.cm + 2, "second"))
    np.testing.assert_allclose(scores("out"), expit(0.75 * EVAL.asv) * expit(EVAL.cm + 1), rtol=1e-12)
    assert "averaged" in shown.err


def test_with_dev_each_file_gets_a_weight_and_is_shown_with_its_eer():
    DEV.files()
    DEV.write_utterance_scores("dev.noise", 50 * DEV.noise())
    EVAL.write_utterance_scores("eval.noise", 50 * EVAL.noise())
    command = f"fuse --output out --cm eval.noise {EVAL.files()} --dev-cm dev.noise {DEV_FILES}"
    rows = [line.split() for line in run(command).out.splitlines()]
    np.testing.assert_allclose(scores("out"), expit(EVAL.asv) * expit(EVAL.cm), rtol=1e-12)
    eer = run("evaluate --json --scores dev.cm --key dev.key").json["cm_eer"]
    assert ["cm", "2", f"{eer:.2%}", "1"] in rows
    assert [row[-1] for row in rows if row[:2] == ["cm", "1"]] == ["0"]
    assert "one --dev-cm for each --cm" in refusal("fuse --output out --cm eval.noise", EVAL.files(), DEV_FILES)


def test_only_dev_decides_what_is_fitted():
    DEV.files()
    command = f"fuse --method llr --json --output out {DEV_FILES}"
    first = run(command, EVAL.files()).json
    expected = scores("out")[:10]
    assert run(command, EVAL.files(EVAL.asv[:10], EVAL.cm[:10])).json == first
    assert (scores("out") == expected).all()


def test_what_a_rule_cannot_take_is_refused():
    assert "fitted on dev" in refusal("fuse --method llr --output out", EVAL.files())
    assert "needs ASV cosines" in refusal("fuse --output out", EVAL.files(9 * EVAL.asv))
    assert "--cm-scale" in refusal("fuse --output out", EVAL.files(cm=expit(EVAL.cm)))
    assert "would replace the input" in refusal("fuse --output eval.asv", EVAL.files())
    assert "no score for 1 of" in refusal("fuse --output out", EVAL.files(cm=EVAL.cm[:-1]))
    assert "needs both --asv and --cm" in refusal("fuse --output out --asv eval.asv")
    assert "within an experiment" in refusal("fuse --output out --dev mine", EVAL.files())
    assert not Path("out").exists()


def test_compare_lists_the_rules_that_refuse():
    DEV.files(cm=DEV.cm + 6)
    assert set(run("fuse --compare --json", DEV_FILES).json["refused"]) == {"cm-gating", "double-gating"}


@pytest.mark.parametrize(("task", "meaning"), [("asv", "another speaker"), ("cm", "spoof")])
@pytest.mark.parametrize("labelled_by", [DEV_FILES, f"{DEV_FILES} --compare", "--key dev.key"])
def test_reversed_scores_are_refused(task, meaning, labelled_by):
    files = DEV.files(**{task: -getattr(DEV, task)})
    message = refusal("fuse --output out", files, labelled_by)
    assert f"higher means {meaning}" in message
    assert "negate" in message
    assert not Path("out").exists()


def test_a_label_column_is_never_fused():
    write("scores.csv", "asv_score,cm_score,sasv_label", "0.8,5.0,1.0", "0.7,4.0,1.0", "0.1,6.0,2.0", "0.6,-7.0,0.0")
    assert "labels are numbers" in refusal("fuse --method sum --asv scores.csv --cm scores.csv --output out")


def test_stored_thresholds_are_never_replaced_by_none():
    DEV.files()
    made_set("dev", (500, 500, 0)).files(stem="genuine")
    run("fuse --output fused/out", EVAL.files(), DEV_FILES)
    before = contents("fused")
    without_spoofs = DEV_FILES.replace(" dev.", " genuine.")
    for dev in ("", without_spoofs):
        assert "would erase the thresholds" in refusal("fuse --output fused/out", EVAL.files(), dev)
    assert "has no spoof trials" in refusal("fuse --output fused/other", EVAL.files(), without_spoofs)
    assert contents("fused") == before


def test_probabilities_give_the_scores_of_their_logits():
    run("fuse --method sum --cm-scale probability --output out", EVAL.files(cm=expit(EVAL.cm)))
    np.testing.assert_allclose(scores("out"), EVAL.asv + EVAL.cm, atol=1e-8)


def test_a_gz_output_is_gzip_and_keeps_its_threshold():
    DEV.files()
    for name in ("out", "out.gz"):
        run("fuse --output", name, EVAL.files(), DEV_FILES)
    assert gzip.decompress(Path("out.gz").read_bytes()) == Path("out").read_bytes()
    assert run("evaluate --json --scores out.gz --key eval.key").json["threshold_origin"] == "dev"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("asvspoof5", ["spk filename cm-score asv-score sasv-score", "s u 2 0.5 2.5", "t u 2 0.25 2.25"]),
        ("asvspoof5-track1", ["filename cm-score", "u 2", "in-no-trial -3"]),
        ("wildspoof", ["s u 2.5", "t u 2.25"]),
    ],
)
def test_submissions(name, expected):
    write("asv", "s u 0.5", "t u 0.25")
    write("cm", "u 2", "in-no-trial -3")
    run("fuse --asv asv --cm cm --method sum --output out --format", name)
    assert lines("out") == [line.replace(" ", "\t") for line in expected]


def test_track_1_of_trial_scores_lists_each_utterance_once():
    write("asv", "s u 0.5", "t u 0.25", "t v 0.1")
    write("cm", "s u 2", "t u 2", "t v -4")
    run("fuse --asv asv --cm cm --output out --format asvspoof5-track1")
    assert lines("out") == ["filename\tcm-score", "u\t2", "v\t-4"]
