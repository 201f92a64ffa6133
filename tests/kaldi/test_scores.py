"""Each trial of a key finds its own score."""

import shutil

import pytest

from sasvkit.base.errors import SasvkitError
from sasvkit.kaldi.scores import read_scores
from sasvkit.kaldi.trials import read_key
from tests.support import SHARED, needs_shared, run, write


def scores_for(key_lines, score_lines):
    scores = read_scores(write("scores", *score_lines))
    rows = scores.rows_for(read_key(write("key", *key_lines)))
    return scores.column()[rows].tolist()


def test_ids_may_differ_by_an_audio_suffix():
    assert scores_for(["u bonafide", "v spoof"], ["v.flac -2", "u.flac 0.5"]) == [0.5, -2]
    assert scores_for(["1 s.wav u.wav", "0 s.wav v.wav"], ["s v.m4a -2", "s u.m4a 0.5"]) == [0.5, -2]


def test_a_suffix_that_tells_two_files_apart_is_kept():
    assert scores_for(["u.wav bonafide", "u.mp3 spoof"], ["u.mp3 -2", "u.wav 0.5"]) == [0.5, -2]
    with pytest.raises(SasvkitError, match="no score for 2 of the 2 trials"):
        scores_for(["u.wav bonafide", "u.mp3 spoof"], ["u 0.5"])


def test_an_identical_repeat_counts_once(capsys):
    assert scores_for(["1 s u", "0 s v", "1 s u"], ["s u 0.5", "s v -2"]) == [0.5, -2]
    assert capsys.readouterr().err == "key: 1 repeated trials (s u) are counted once.\n"


def test_a_repeat_with_another_label_is_refused():
    with pytest.raises(SasvkitError, match=r"key:3: 1 duplicate trials \(s u\) disagree"):
        scores_for(["1 s u", "0 s v", "0 s u"], ["s u 0.5", "s v -2"])


def test_scores_without_ids_are_not_matched_by_position():
    with pytest.raises(SasvkitError, match="scores has no ids"):
        scores_for(["1 1 target", "2 2 nontarget"], ["0.5 target", "-2 nontarget"])


@needs_shared
@pytest.mark.parametrize(
    ("folder", "metric", "expected"),
    [
        ("ids-differ-by-suffix", "cm_eer", 0.25),
        ("key-2021-df", "cm_eer", 0.25),
        ("key-2021-la", "cm_eer", 0.25),
        ("key-flag-last", "sv_eer", 0.25),
        ("key-in-the-wild", "cm_eer", 0.25),
        ("repeated-trials", "sv_eer", 0.25),
        ("scores-compute-eer", "sv_eer", 0.25),
        ("scores-first", "sv_eer", 0.25),
        ("scores-without-ids", "sv_eer", 0.25),
        ("spoofs-first-scores", "cm_eer", 0.235),
    ],
)
def test_reported_lists_give_their_known_rates(folder, metric, expected, tmp_path):
    shutil.copytree(SHARED.parent / "faults" / folder, tmp_path / "lists")
    key = "--key lists/key" if (tmp_path / "lists" / "key").exists() else ""
    assert run("evaluate --json --scores lists/scores", key).json[metric] == pytest.approx(expected)
