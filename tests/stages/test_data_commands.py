"""`subset-data` and `combine-data`."""

from collections import Counter
from pathlib import Path

import pytest

from tests.made_scores import contents
from tests.support import lines, refusal, run, save, voice, write

SET = {
    "wav.scp": ["r1 a b.wav", "r2 c.wav"],
    "segments": ["a1 r1 0.00 0.50", "a2 r1 0.1 0.2", "a3 r1 0.2 -1", "b1 r2 0 0.3", "b2 r2 0.1 0.25"],
    "reco2channel": ["r1 A", "r2 B"],
    "utt2spk": ["a1 ann", "a2 ann", "a3 ann", "b1 bob", "b2 bob"],
    "spk2utt": ["ann a1 a2 a3", "bob b1 b2"],
    "utt2label": ["a1 bonafide", "a2 bonafide", "a3 spoof", "b1 bonafide", "b2 bonafide"],
    "cm_trials": ["a3 spoof", "b2 bonafide"],
    "spk2gender": ["ann f", "bob m"],
    "text": ['a1 "Well," he said,', "a2 ", "b1 yes"],
    "feats.scp": ["a1 feats.ark:3", "b1 feats.ark:90"],
    "enroll": ["ann a1 a2"],
    "trials": ["b1 b2 target", "ann a3 spoof", "ann b2 nontarget"],
}


def make(folder, lists=SET, **changes):
    for name in ("a b.wav", "c.wav"):
        save(name, voice(1, 1))
    for name, rows in (lists | changes).items():
        write(f"{folder}/{name}", *rows)


def read(folder):
    return {path.name: lines(path) for path in Path(folder).glob("[!.]*")}


def ids(folder):
    return [line.split()[0] for line in lines(f"{folder}/utt2spk")]


def test_a_subset_keeps_every_list_consistent():
    make("all", notes=["mine"])
    outcome = run("subset-data all part --spk-list", write("speakers", "bob"))
    assert outcome.out == "part: 2 utterances of 1 speakers, 1 trials.\n"
    assert "not copied (notes)" in outcome.err and "1 trials of the chosen utterances are left out" in outcome.err
    of_bob = {name: [row for row in rows if row.startswith(("b", "r2"))] for name, rows in SET.items()}
    assert read("part") == {name: rows for name, rows in of_bob.items() if rows}
    run("validate-data part")


def test_enrolments_are_shortened_with_a_warning_or_kept_whole():
    make("all")
    write("list", "a1", "a3")
    assert "enrolled with fewer" in run("subset-data all part --utt-list list").err
    assert (lines("part/enroll"), lines("part/trials")) == (["ann a1"], ["ann a3 spoof"])
    run("subset-data all whole --keep-enrolments --utt-list", write("list", "b2"))
    assert ids("whole") == ["a1", "a2", "b1", "b2"]
    assert lines("whole/trials") == ["b1 b2 target", "ann b2 nontarget"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--first all 2", "a1 a2"),
        ("--last all 1", "b2"),
        ("--shortest all 3", "a2 b1 b2"),
        ("--first --exclude all 2", "a3 b1 b2"),
        ("--first --spk-list bob all 1", "b1"),
        ("--utt-list all/cm_trials all", "a3 b2"),
    ],
)
def test_ways_to_choose(options, expected):
    make("all")
    write("bob", "bob")
    run("subset-data", options, "part")
    assert ids("part") == expected.split()


def test_random_choices_follow_the_seed():
    names = [f"u{number:02}" for number in range(60)]
    make("all", {"wav.scp": [f"{name} c.wav" for name in names], "utt2spk": [f"{name} s{name[2]}" for name in names]})
    for folder, options in {
        "one": "",
        "same": "",
        "other": "--seed 1",
        "each": "--per-spk",
        "whole": "--speakers",
    }.items():
        run("subset-data all", 7 if folder != "each" else 2, folder, options)
    assert ids("one") == ids("same") != ids("other") and len(ids("other")) == 7
    assert list(Counter(name[2] for name in ids("each")).values()) == [2] * 10
    assert list(Counter(name[2] for name in ids("whole")).values()) == [6, 6]


def test_id_lists_as_spreadsheets_save_them():
    make("all")
    Path("list").write_bytes('\ufeffutterance;note\r\n"a2";x y\r\n;\r\nb1;z\r\n'.encode())
    run("subset-data all part --utt-list list")
    assert ids("part") == ["a2", "b1"]
    write("list", "a1", "zz")
    assert "list:2: 1 ids in its first column are not in all (zz)" in refusal("subset-data all other --utt-list list")
    assert "skipped" in run("subset-data all other --utt-list list --skip-unknown").err


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("subset-data all 9 part", "has 5 utterances"),
        ("subset-data all 0 part", "no count above 0"),
        ("subset-data all 3", "missing after the count"),
        ("subset-data all part", "nothing is chosen"),
        ("subset-data all 1 part --first --last", "give one of them"),
        ("subset-data all 5 part --exclude", "would be left"),
        ("subset-data all 1 all/. --overwrite", "also a source"),
        ("subset-data broken 1 part", "utt2room lacks 4 utterances"),
        ("combine-data all all --overwrite", "also a source"),
        ("combine-data part all ./all", "named twice"),
        ("combine-data part all none", "not a data directory"),
    ],
)
def test_a_refusal_changes_nothing(command, advice):
    make("all")
    make("broken", utt2room=["a1 hall"])
    before = contents(".")
    assert advice in refusal(command)
    assert contents(".") == before


def test_nothing_is_replaced_unasked():
    make("all")
    make("mine")
    before = contents("mine")
    assert "--overwrite" in refusal("subset-data all 1 mine --last")
    assert contents("mine") == before
    for _ in range(2):  # the same command may be given again
        run("subset-data all 1 part --last")
    assert "holds another set" in refusal("subset-data all 1 part --first")
    run("subset-data all 1 mine --last --overwrite")
    assert read("mine") == read("part")
    Path("mine/utt2spk").unlink()
    Path("mine/utt2spk").symlink_to("../all/utt2spk")
    assert "holds links" in refusal("subset-data all 1 mine --last --overwrite")


def test_overlapping_parts_combine_into_the_whole():
    make("all")
    run("subset-data all one --spk-list", write("list", "bob"))
    run("subset-data all two --exclude --utt-list", write("list", "b1"))
    said = run("combine-data both one two").err
    assert "1 utterances are the same" in said and "1 speakers (bob) are in several sets" in said
    assert read("both") == SET


def test_lists_that_one_set_lacks_are_filled_in():
    make("all")
    make("plain", {"wav.scp": ["Z c.wav"], "utt2spk": ["Z zoe"], "utt2room": ["Z hall"]})
    run("combine-data both all plain")
    both = read("both")
    assert [both[name][0] for name in ("segments", "utt2label", "cm_trials")] == [
        "Z Z 0 -1",
        "Z bonafide",
        "Z bonafide",
    ]
    assert both["utt2room"][:2] == ["Z hall", "a1 -"] and both["spk2gender"][-1] == "zoe -"
    run("validate-data both")


def test_clashing_ids_are_refused_or_get_a_prefix():
    make("x")
    make("y", SET | {"wav.scp": ["r1 c.wav", "r2 c.wav"]})
    assert "x/wav.scp and y/wav.scp disagree on 1 ids (r1)" in refusal("combine-data both x y")
    run("combine-data both x y --prefix")
    both = read("both")
    assert all(len(both[name]) == 2 * len(rows) for name, rows in SET.items())
    assert (both["segments"][-1], both["enroll"][-1]) == ("y-b2 y-r2 0.1 0.25", "y-ann y-a1 y-a2")
    assert (both["trials"][-1], both["spk2gender"][-1]) == ("y-ann y-b2 nontarget", "y-bob m")
    run("combine-data same x y --prefix --same-speakers")
    assert lines("same/spk2utt")[1] == "bob x-b1 x-b2 y-b1 y-b2"
    run("validate-data both same")


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({"enroll": ["ann a1"]}, "y/enroll disagree"),
        ({"enroll": ["ann a1 a2", "b1 b2"]}, "name speakers in another set's enroll"),
        ({"trials": ["b1 b2 nontarget"]}, "y/trials disagree on 1 ids (b1 b2)"),
        ({"trials": ["b1 b2"]}, "y/trials has no labels"),
        ({"spk2gender": ["ann m"]}, "y/spk2gender disagree"),
    ],
)
def test_sets_that_contradict_each_other_are_refused(changes, advice):
    make("x")
    make("y", **changes)
    assert advice in refusal("combine-data both x y")


def test_the_further_columns_of_trials_survive():
    make("x", trials=["enrol,test,label,attack,room", "ann,a3,spoof,A1,big hall"])
    make("y", trials=["b1 b2 target"])
    run("combine-data both x y")
    run("subset-data both 5 copy")
    expected = ["enrol\ttest\tlabel\tattack\troom", "ann\ta3\tspoof\tA1\tbig hall", "b1\tb2\ttarget\t-\t-"]
    assert lines("both/trials") == lines("copy/trials") == expected


@pytest.mark.slow
def test_new_sets_use_their_sources_features_and_train(prepared, config):
    run("augment data/train --kind noise")
    run("extract data/train data/train_noise")
    run("subset-data data/train 3 data/few --per-spk")
    run("combine-data data/both data/few data/train_noise --prefix --same-speakers")
    run("validate-data --decode data/few data/both")
    originals = dict(line.split() for line in lines("data/both/utt2uniq"))
    assert all(
        originals[name] == originals[f"train_noise-{name[4:]}-noise1"] for name in originals if name[:4] == "few-"
    )
    said = run("train-branch --branch asv --train data/both --set training.epochs=0 --config", config).err
    assert "out of date" not in said
    before = contents("data/train")
    run("extract data/few")
    assert contents("data/train") == before and "data/few" in lines("data/few/feats.scp")[0]
