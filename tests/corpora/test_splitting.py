"""A speaker keeps its set when a corpus is prepared again."""

import hashlib
import shutil
from collections import Counter
from pathlib import Path

import pytest

from tests.corpora import trees
from tests.support import lines, refusal, run


def names(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def sets_of_speakers():
    listed = [(line.split()[0], path.parent.name) for path in Path("data").glob("*/spk2utt") for line in lines(path)]
    assert len(dict(listed)) == len(listed), "a speaker is in two sets"
    return dict(listed)


def speakers_of(name):
    return sorted(speaker for speaker, own_set in sets_of_speakers().items() if own_set == name)


@pytest.fixture(params=["with a split record", "with only the lists"])
def first_split(request):
    """The sets of twenty speakers in voices/, after they were prepared once."""
    run("prepare-data folder", trees.empty_recordings(Path("voices"), names("s", 20)))
    if request.param == "with only the lists":
        Path("data/.split.json").unlink()
    return sets_of_speakers()


def test_the_first_split_is_that_of_earlier_versions():
    run("prepare-data folder", trees.folder(Path("voices")))
    assert speakers_of("dev") == ["speaker%202", "speaker%204"]
    assert speakers_of("eval") == ["speaker%203", "speaker%206"]
    assert hashlib.sha256(Path("data/eval/trials").read_bytes()).hexdigest().startswith("0466a7c7d96719ff")


def test_a_new_training_speaker_changes_no_trials(first_split):
    trials = lines("data/dev/trials"), lines("data/eval/trials")
    trees.empty_recordings(Path("voices"), ["a"])
    for _ in range(2):
        run("prepare-data folder voices")
        assert sets_of_speakers() == first_split | {"a": "train"}
        assert (lines("data/dev/trials"), lines("data/eval/trials")) == trials


def test_only_new_speakers_fill_the_held_out_sets(first_split):
    run("prepare-data folder", trees.empty_recordings(Path("voices"), names("new", 20)))
    sets = sets_of_speakers()
    assert first_split.items() <= sets.items()
    assert Counter(sets.values()) == {"train": 32, "dev": 4, "eval": 4}


def test_a_removed_speaker_is_not_replaced_and_returns_to_its_set(first_split):
    removed = [speakers_of("train")[0], speakers_of("dev")[0]]
    for speaker in removed:
        shutil.rmtree(f"voices/{speaker}")
    assert "dev has only one speaker" in run("prepare-data folder voices").err
    assert sets_of_speakers() == {speaker: name for speaker, name in first_split.items() if speaker not in removed}

    run("prepare-data folder", trees.empty_recordings(Path("voices"), removed))
    assert sets_of_speakers() == first_split


def test_a_set_that_loses_all_its_speakers_is_refused(first_split):
    for speaker in speakers_of("dev"):
        shutil.rmtree(f"voices/{speaker}")
    assert "data/dev; add new speakers" in refusal("prepare-data folder voices")
    assert sets_of_speakers() == first_split


def test_the_settings_are_remembered_and_others_need_overwrite():
    run("prepare-data folder --dev-share 0.25 --eval-share 0", trees.empty_recordings(Path("voices"), names("s", 20)))
    run("prepare-data folder", trees.empty_recordings(Path("voices"), names("new", 4)))
    before = sets_of_speakers()
    assert Counter(before.values()) == {"train": 18, "dev": 6}

    assert "--dev-share 0.25 --eval-share 0.0 --seed 0" in refusal("prepare-data folder voices --seed 1")
    run("prepare-data folder voices --overwrite")
    assert sets_of_speakers() == before
    run("prepare-data folder voices --seed 1 --overwrite")
    assert sets_of_speakers() != before


def test_another_corpus_in_the_same_output_is_split_afresh(first_split):
    run("prepare-data folder --dev-share 0.5", trees.empty_recordings(Path("others"), names("other", 10)))
    assert Counter(sets_of_speakers().values()) == {"train": 3, "dev": 5, "eval": 2}


def test_too_few_speakers_are_refused():
    assert "has 5 speakers" in refusal("prepare-data folder", trees.empty_recordings(Path("voices"), names("s", 5)))


def test_all_speakers_can_be_dev():
    voices = trees.empty_recordings(Path("voices"), names("s", 3))
    assert "no speaker for eval" in refusal("prepare-data folder --dev-share 1 --eval-share 0.5", voices)
    run("prepare-data folder --dev-share 1", voices)
    run("prepare-data folder", trees.empty_recordings(voices, ["new"]))
    assert sets_of_speakers() == dict.fromkeys(["s0", "s1", "s2", "new"], "dev")
    assert {line.split()[2] for line in lines("data/dev/trials")} == {"target", "nontarget"}
