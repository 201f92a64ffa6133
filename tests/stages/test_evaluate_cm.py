import os
from pathlib import Path

import numpy as np
import pytest

from sasvkit.experiment import extraction
from tests.corpora import trees
from tests.metrics.definitions import eer
from tests.support import lines, refusal, run, save, voice, write

# For each set, a CM's scores of its bona fide and its spoofed utterances.
SCORES = {"easy": ([4, 5, 6], [1, 2, 3]), "hard": ([-4, -2, 0, 1], [-5, -3, -1, -6]), "tts": ([], [2, -6])}


@pytest.fixture
def imported():
    """The sets of SCORES, the CM `cm` that gave those scores, and `flipped`, which gave their negatives."""
    scored = {}
    for name, classes in SCORES.items():
        for folder, own_scores in zip(("genuine", "fake"), classes):
            for number, score in enumerate(own_scores):
                write(f"{name}/{folder}/{name}{number}.wav")
                scored[f"{folder}/{name}{number}.wav"] = score
        run("prepare-data cm-folder", name)
    for branch, sign in (("cm", 1), ("flipped", -1)):
        listed = write(f"{branch}.txt", *(f"{utterance} {sign * score:.1f}" for utterance, score in scored.items()))
        run("import-branch --task cm --branch", branch, "--scores", listed)


@pytest.fixture
def wild(finished):
    run("prepare-data in-the-wild", trees.in_the_wild(Path("wild")))


def scores_in(path):
    return {line.split()[-2]: float(line.split()[-1]) for line in lines(path)}


def test_figures_of_each_set_their_average_and_the_pool(imported):
    own, flipped = run("evaluate-cm data/easy data/hard data/tts --json").json["results"]
    assert (own["system"], flipped["system"]) == ("cm", "flipped")
    assert own["sets"] == {
        "easy": {"cm_eer": 0, "min_dcf": 0, "bonafide": 3, "spoof": 3},
        "hard": {"cm_eer": 0.25, "min_dcf": 0.5, "bonafide": 4, "spoof": 4},  # cheapest with two spoofs accepted
        "tts": {"cm_eer": None, "min_dcf": None, "bonafide": 0, "spoof": 2},
    }
    assert own["average"] == {"cm_eer": 0.125, "min_dcf": 0.25}
    bona_fide, spoofs = (np.concatenate(side).tolist() for side in zip(*SCORES.values()))
    assert own["pooled"]["cm_eer"] == pytest.approx(eer(bona_fide, spoofs))
    assert (own["pooled"]["bonafide"], own["pooled"]["spoof"]) == (7, 9)
    assert flipped["sets"]["easy"]["cm_eer"] == 1


def test_the_table_has_a_row_for_each_cm(imported):
    shown = run("evaluate-cm data/hard data/easy data/tts data/easy/../hard").out
    rows = [line.split() for line in shown.partition("CM-EER")[2].splitlines() if any(map(str.isalpha, line))]
    assert [row[:5] for row in rows] == [
        ["Branch", "hard", "easy", "tts", "Average"],
        ["cm", "25.00%", "0.00%", "-", "12.50%"],
        ["flipped", "75.00%", "100.00%", "-", "87.50%"],
    ]
    assert "tts has only one class" in shown


def test_sets_of_one_name_are_kept_apart(imported):
    run("prepare-data cm-folder hard --name easy --output other")
    sets = run("evaluate-cm data/easy other/easy --branch cm --json").json["results"][0]["sets"]
    assert {name: found["cm_eer"] for name, found in sets.items()} == {"easy": 0, "easy-2": 0.25}


def test_labels_follow_their_utterances_in_any_order(imported):
    listed = lines("data/hard/cm_trials")
    write("data/hard/cm_trials", *listed[:1:-1], listed[-1])  # reversed, without two spoofs, and with a repeat
    found = run("evaluate-cm data/hard --branch cm --json").json["results"][0]["sets"]["hard"]
    assert (found["bonafide"], found["spoof"], found["cm_eer"]) == (4, 2, eer(SCORES["hard"][0], [-1, -6]))


def test_scores_are_those_of_score_and_the_written_files_serve_evaluate(wild):
    [result] = run("evaluate-cm data/eval data/in-the-wild --output out --json").json["results"]
    of_trials, own = scores_in("exp/cm/eval/scores"), scores_in("out/cm/eval.txt")
    assert {utterance: own[utterance] for utterance in of_trials} == of_trials
    again = run("evaluate --scores out/cm/in-the-wild.txt --key data/in-the-wild/cm_trials --json").json
    assert again["cm_eer"] == result["sets"]["in-the-wild"]["cm_eer"]
    assert not Path("exp/asv/in-the-wild").exists()


def test_only_changed_audio_is_heard_again(wild, monkeypatch):
    run("evaluate-cm data/in-the-wild --output before")
    heard, embed_into = [], extraction._embed_into

    def recording(stores, embedder, request):
        heard.extend(request.ids.to_pylist())
        embed_into(stores, embedder, request)

    monkeypatch.setattr(extraction, "_embed_into", recording)
    save("wild/release_in_the_wild/3.wav", voice(5, 5, spoofed=True))
    run("evaluate-cm data/in-the-wild --output after")
    before, after = scores_in("before/cm/in-the-wild.txt"), scores_in("after/cm/in-the-wild.txt")
    assert heard == [utterance for utterance in before if before[utterance] != after[utterance]] == ["3"]


def test_a_read_only_pack_gives_the_same_figures(wild, monkeypatch):
    run("pack packed")
    files = sorted(Path("packed").rglob("*"))
    access = os.access  # permissions would not stop root
    monkeypatch.setattr(
        os, "access", lambda path, mode: access(path, mode) and (path, mode) != (Path("packed"), os.W_OK)
    )
    assert (
        run("evaluate-cm data/in-the-wild --json --exp packed").json == run("evaluate-cm data/in-the-wild --json").json
    )
    assert sorted(Path("packed").rglob("*")) == files


@pytest.mark.slow
def test_the_other_commands_are_not_disturbed(wild):
    before = run("evaluate --json").json
    enrolment, test, _ = lines("data/eval/trials")[0].split()
    save(f"other/{test}", voice(7, 7))  # other audio under an id of data/eval
    run("prepare-data cm-folder other --label spoof")
    run("evaluate-cm data/in-the-wild data/other")
    run("fuse")
    run("info")
    assert run("evaluate --json").json == before

    write("across.txt", f"{enrolment} {test}", " ".join(lines("data/dev/trials")[0].split()[:2]))
    run("score --branch cm across.txt --output across.scores")
    assert lines("across.scores")[0] == lines("exp/cm/eval/scores")[0]
    assert "evaluate-cm" in refusal("score data/in-the-wild")


def test_faults_are_refused_before_any_audio_is_heard(wild):
    assert "no CM" in refusal("evaluate-cm data/in-the-wild --branch asv")
    assert "not a data directory" in refusal("evaluate-cm data/in-the-wild wild")
    write("bare/wav.scp", "a a.wav")
    assert "neither cm_trials nor utt2label" in refusal("evaluate-cm data/in-the-wild bare")
    write("bare/cm_trials", "b spoof")
    assert "1 ids have no audio" in refusal("evaluate-cm data/in-the-wild bare")
    write("bare/cm_trials", "a spoof")
    assert "do not exist" in refusal("evaluate-cm data/in-the-wild bare")
    assert not Path("exp/cm/in-the-wild").exists()
