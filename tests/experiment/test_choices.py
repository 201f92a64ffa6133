"""A later plain command continues an experiment, and never changes it."""

import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from tests.support import attempt, lines, refusal, run, save, scores, voice, write

pytestmark = pytest.mark.usefixtures("finished")
QUICK = "--set training.epochs=1 --set training.warmup.epochs=0"


def drop_lines(path, containing):
    write(path, *[line for line in lines(path) if containing not in line])


def test_a_plain_train_branch_continues_with_the_branchs_own_config_and_sets(config):
    assert "already trained" in run("train-branch --branch asv").err
    shutil.copytree("data/eval", "data/mine")
    run("train-branch --branch second --task cm --dev data/mine", QUICK, "--config", config)
    assert "already trained" in run("train-branch --branch second").err
    assert "other train or dev lists" in refusal("train-branch --branch second --dev data/dev")
    assert "(training.lr was 0.003)" in refusal("train-branch --branch second --set training.lr=0.1")


@pytest.mark.parametrize("listing", ["data/train/wav.scp", "data/dev/wav.scp"])
def test_lines_removed_from_wav_scp_are_a_changed_list(listing, config):
    drop_lines(listing, "clip-3")
    assert "other train or dev lists" in refusal("train-branch --branch asv --config", config)


def test_speakers_that_a_branch_was_trained_on_are_reported(config):
    assert "trained on" not in run("score data/dev").err
    write("data/dev/utt2spk", *(line.replace(" d1", " t1") for line in lines("data/dev/utt2spk")))
    assert "has 1 speakers that exp/asv was trained on (t1)" in run("score data/dev").err
    assert "(t1)" in run("train-branch --branch second --task asv", QUICK, "--config", config).err


def test_as_norm_is_remembered_by_the_experiment_and_its_pack(config):
    cosines = scores("exp/asv/eval/scores")
    run("score data/dev --as-norm 4")
    shutil.rmtree("exp/asv/eval")
    run("score data/dev data/eval")
    run("fuse --method llr")
    normalised = scores("exp/asv/eval/scores")
    assert np.abs(normalised).max() > 1
    run("pack pack")
    run("score --exp pack --branch asv data/eval --output packed")
    np.testing.assert_allclose(scores("packed"), normalised, atol=1e-3)

    run("score data/eval --branch asv --as-norm 0 --output plain")
    np.testing.assert_array_equal(scores("plain"), cosines)
    run("train-branch --branch asv --overwrite", QUICK)
    run("score data/dev")
    remade = scores("exp/asv/dev/scores")
    run("score data/dev --as-norm 4")
    np.testing.assert_array_equal(scores("exp/asv/dev/scores"), remade)


@pytest.mark.slow
def test_the_columns_of_a_list_are_remembered():
    write("odd.txt", *(f"x {test} {label} {enrol}" for enrol, test, label in map(str.split, lines("data/eval/trials"))))
    assert "--columns" in refusal("score odd.txt")
    run("score odd.txt --columns _,test,label,enrol")
    run("score odd.txt")
    assert lines("exp/asv/odd/scores") == lines("exp/asv/eval/scores")
    assert "odd" in run("evaluate").out


def test_a_system_stays_current_through_tar_but_not_through_other_audio(corpus, monkeypatch):
    shutil.copytree(corpus, "corpus")
    for listing in Path("data").glob("*/wav.scp"):
        listing.write_text(listing.read_text().replace(str(corpus), str(Path("corpus").resolve())))
    run("score data/dev --as-norm 4")
    shutil.rmtree("exp/asv/eval")
    run("fuse --method llr")
    with tarfile.open("all.tar", "w", format=tarfile.GNU_FORMAT) as archive:  # it keeps only whole seconds
        for folder in ("corpus", "data", "exp"):
            archive.add(folder)
            shutil.rmtree(folder)
    shutil.unpack_archive("all.tar", filter="data")
    verify = f"verify --enroll {save('a.wav', voice(1, 0))} {save('b.wav', voice(1, 1))}"
    assert attempt(verify).code < 2
    save(lines("data/dev/wav.scp")[0].split()[1], voice(5, 5))
    assert "the audio has changed" in refusal(verify)


def test_a_read_only_experiment_scores_to_another_place(monkeypatch):
    expected = lines("exp/asv/eval/scores")
    run("pack pack")
    before = sorted(Path("pack").rglob("*"))
    monkeypatch.setattr(
        os, "access", lambda path, mode: (Path(path).name, mode) != ("pack", os.W_OK)
    )  # root may write anywhere
    assert "--output" in refusal("score --exp pack data/eval")
    run("score --exp pack --branch asv data/eval --output out")
    assert lines("out") == expected
    assert "--speakers" in refusal("enroll --exp pack ann", save("a.wav", voice(1, 0)))
    run("enroll --exp pack --speakers voices ann a.wav")
    assert sorted(Path("pack").rglob("*")) == before
