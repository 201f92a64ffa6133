"""Headers and --columns name the columns of a list, and a list that leaves doubt is refused."""

import re
from itertools import permutations

import pytest

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.kaldi.scores import read_score_files, read_scores
from sasvkit.kaldi.tables import read_table
from sasvkit.kaldi.trials import read_key, read_trials
from tests.support import lines, refusal, run, write


def refused(reader, *entries, **options):
    with pytest.raises(SasvkitError) as caught:
        reader(write("list", *entries), **options)
    return str(caught.value)


def offers(message):
    return re.findall(r'columns "([^"]+)"', message.partition("such as")[2])


def ids(trials):
    return [column.to_pylist() for column in trials.keys]


def test_a_header_may_have_any_order():
    columns = [("spk", "s", "s"), ("utt", "u", "v"), ("score", "0.5", "-2"), ("cm-score", "3", "4"), ("note", "", "x")]
    for order in permutations(columns):
        scores = read_scores(write("list", *map(",".join, zip(*order))))
        assert ids(scores.trials) == [["s", "s"], ["u", "v"]]
        assert (scores.column().tolist(), scores.column("cm").tolist()) == ([0.5, -2], [3, 4])


@pytest.mark.parametrize("header", ["probe,reference,label", "query,reference,label", "probe,enrol,truth"])
def test_a_heading_is_not_contradicted_by_its_position(header):
    trials = read_trials(write("list", header, "u,s,target", "v,s,spoof"))
    assert ids(trials) == [["s", "s"], ["u", "v"]]
    assert trials.labels.tolist() == [TARGET, SPOOF]


@pytest.mark.parametrize(
    "entries",
    [
        ("spk,utt,similarity", "s,u,0.5", "s,v,-2"),
        ("spk,utt,prediction", "s,u,0.5", "s,v,-2"),
        ("# enrol test score", "s u 0.5", "s v -2"),
        ("spk,utt,system,attack,score", "s,u,-,A01,0.5", "s,v,-,A02,-2"),
        (",spk,utt,score", "0,s,u,0.5", "1,s,v,-2"),
        ("spk,utt,score,snr", "s,u,0.5,12.5", "s,v,-2,3.5"),
        ("spk,utt,score,decision", "s,u,0.5,1", "s,v,-2,0"),
        ("spk,utt,score,verdict", "s,u,0.5,target", "s,v,-2,spoof"),
    ],
)
def test_an_unknown_heading_that_leaves_no_doubt(entries):
    scores = read_scores(write("list", *entries))
    assert ids(scores.trials) == [["s", "s"], ["u", "v"]]
    assert scores.column().tolist() == [0.5, -2]
    assert scores.trials.labels is None


@pytest.mark.parametrize(
    ("entries", "cause", "offer"),
    [
        (["spk,utt,total,asv,cm", "s,u,0.5,0.8,5", "s,v,-2,0.1,6"], "'total' is unknown", "enrol test score asv cm"),
        (["who,what,much", "s,u,0.5", "s,v,-2"], "nor a known header", "enrol test score"),
        (["gallery,utt,score", "s,u,0.5", "s,v,-2"], "'gallery' is unknown", "enrol test score"),
        (["spk,utt,a,b", "s,u,3.5,0.5", "s,v,4.5,-2"], "'b' is unknown", "enrol test _ score"),
        (["id,spk,utt,score", "7,s,u,0.5", "8,s,v,-2"], "each needed column once", "_ enrol test score"),
        (["u 0.5 1", "v -2 0", "w 0.1 0"], "labels or decisions", "test score _"),
        (["s u 0.5 1", "s v -2 0", "s w 0.1 0"], "labels or decisions", "enrol test score _"),
        (["s u 0.5 1.0", "s v -2 0.0", "s w 0.1 0.0"], "labels or decisions", "enrol test score _"),
        (["u 0.5 bonafide", "v -2 spoof"], "no known layout", "test score label"),
    ],
)
def test_doubtful_scores_are_refused_with_the_columns_that_read_them(entries, cause, offer):
    message = refused(read_scores, *entries)
    assert cause in message
    assert f"'{entries[0]}'" in message
    assert offers(message) == [offer]
    assert read_scores(write("list", *entries), offer).column().tolist()[:2] == [0.5, -2]


@pytest.mark.parametrize(
    "entries",
    [
        ["s u 1", "s v 0", "s w 0"],
        ["1 s u", "0 s v", "0 s w"],
        ["u 1", "v -1", "w -1"],
        ["s u 5.5 0.5 1", "s v 4.5 0.25 0", "s w 3.5 0.75 2", "s x 3.5 0.75 2"],
        ["spk,utt,accepted", "s,u,1", "s,v,0", "s,w,0"],
        ["spk,utt,label", "s,u,1", "s,v,0"],
        ["asv_score,cm_score,sasv_label", "0.8,5.0,1.0", "0.7,4.0,1.0", "0.1,6.0,2.0", "0.6,-7.0,0.0"],
    ],
)
def test_labels_and_decisions_are_never_scores(entries):
    assert "--columns" in refused(read_scores, *entries)


@pytest.mark.parametrize("tests", [["real", "fake"], ["1.1", "1.2"], ["0", "1"]])
def test_ids_may_look_like_labels_or_numbers(tests):
    trials = read_trials(write("list", *(f"s {test}" for test in tests)))
    assert ids(trials) == [["s", "s"], tests]


def test_a_mistake_on_the_first_line_does_not_make_it_a_header():
    assert "list:1: unknown label 'targte'" in refused(read_key, "s u targte", "s v target", "s w spoof")


@pytest.mark.parametrize("entries", [["s u", "s v"], ["s u", "t v"]])
def test_a_key_needs_labels(entries):
    assert "it has no labels" in refused(read_key, *entries)


def test_two_fitting_layouts_are_both_offered():
    message = refused(read_key, "1 17 0", "0 18 1", "0 19 1")
    assert "--key-columns" in message
    assert offers(message) == ["is_target enrol test", "enrol test is_target"]
    assert read_key(write("key", "1 17 0"), "enrol test is_target").labels.tolist() == [NONTARGET]


def test_a_key_of_utterances_must_say_what_1_means():
    entries = ["u 1", "v 0", "w 0"]
    assert offers(refused(read_key, *entries)) == ["test is_bonafide", "test is_spoof"]
    assert "is_bonafide or is_spoof" in refused(read_key, "file label", *entries)
    assert read_key(write("key", *entries), "test is_spoof").labels.tolist() == [SPOOF, TARGET, TARGET]
    assert read_key(write("key", *entries), "test is_bonafide").labels.tolist() == [TARGET, SPOOF, SPOOF]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("enrol test score", "it has 4 columns"),
        ("enrol test _ _", "leave out one"),
        ("test enrol score _", "heading 'spk' contradicts"),
        ("enrol test _ score", "heading 'label' contradicts"),
        ("enrol test scroe _", "unknown column 'scroe'"),
        ("test test score _", "twice"),
    ],
)
def test_wrong_columns_are_refused(columns, cause):
    assert cause in refused(read_scores, "spk utt score label", "s u 0.5 1", "s v -2 0", columns=columns)


def test_a_list_with_one_layout_follows_its_header():
    table = read_table(write("list", "speaker,file,attack", "s,u,a00"), "test enrol attack")
    assert (table["test"].to_pylist(), table["enrol"].to_pylist()) == (["u"], ["s"])


def test_both_options_reach_evaluate():
    write("scores", "x 2.5 u", "x 0.5 v", "x 1.5 w", "x -1.5 z")
    write("key", "real u", "real v", "fake w", "fake z")
    assert "--columns" in refusal("evaluate --scores scores --key key")
    measured = run("evaluate --json --scores scores --key key --columns _,score,test --key-columns label,test")
    assert measured.json["cm_eer"] == 0.5


def test_columns_describe_the_score_files_of_their_width():
    asv = write("asv", "s u 0.5", "s v 0.25")
    write("cm", "u x 3.5 1", "v x -2.5 0")
    run("fuse --method sum --asv asv --cm cm --columns test,_,score,_ --output fused")
    assert lines("fused") == ["s u 4", "s v -2.25"]
    with pytest.raises(SasvkitError, match="none of the score files"):
        read_score_files([asv], "test _ _ _ score")
