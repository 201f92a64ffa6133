import os
import shutil
import subprocess
from pathlib import Path

import kaldi_native_io
import numpy as np
import pytest

import sasvkit
from sasvkit.experiment import extraction
from sasvkit.kaldi.ark import read_vectors, write_ark
from sasvkit.models.inference import NetworkRunner
from tests.support import ENVIRONMENT, lines, refusal, run, save, scores, shell, tiny_conformer, voice, write

pytestmark = pytest.mark.usefixtures("finished")


def embeddings(scp):
    with kaldi_native_io.SequentialFloatVectorReader(f"scp:{scp}") as reader:
        return {key: np.array(vector) for key, vector in reader}


@pytest.fixture
def heard(monkeypatch):
    """How many recordings each call of the model has heard."""
    counts, original = [], NetworkRunner.__call__

    def counting(self, signals, names=None):
        outputs = original(self, signals, names)
        counts.append(len(next(iter(outputs.values())).counts))
        return outputs

    monkeypatch.setattr(NetworkRunner, "__call__", counting)
    return counts


def own_set(name="own", **clips):
    write(
        f"data/{name}/wav.scp", *(f"{key} {save(f'{name}/{key}.wav', clip).resolve()}" for key, clip in clips.items())
    )


def test_scores_are_cosines_of_the_stored_embeddings_in_trial_order():
    run("extract --branch asv data/eval")
    vectors, trials = embeddings("exp/asv/eval/embeddings.scp"), [line.split() for line in lines("data/eval/trials")]
    assert [line.split()[:2] for line in lines("exp/asv/eval/scores")] == [trial[:2] for trial in trials]
    np.testing.assert_allclose(
        scores("exp/asv/eval/scores"), [vectors[a] @ vectors[b] for a, b, _ in trials], atol=1e-6
    )


@pytest.mark.slow
def test_a_list_outside_the_sets_has_its_own_name_and_extracts_nothing_again(heard):
    before = lines("exp/asv/eval/scores")
    write("trials.txt", lines("data/eval/trials")[0], " ".join(lines("data/dev/trials")[3].split()[:3]))
    write("eval.txt", " ".join(lines("data/eval/trials")[1].split()[:2]))
    run("score --branch asv trials.txt eval.txt")
    assert lines("exp/asv/trials/scores") == [before[0], lines("exp/asv/dev/scores")[3]]
    assert lines("exp/asv/eval-2/scores") == [before[1]]
    assert lines("exp/asv/eval/scores") == before and not heard
    assert "trials" in run("evaluate --metric adcf").out


def test_paths_need_no_data_directory_and_agree_with_python():
    first, second = save("my clips/a b.wav", voice(1, 0)), save("other/a b.wav", voice(2, 0, samples=30_000))
    write("pairs.txt", f"{first}\t{second}")
    system = sasvkit.load()
    run("score --branch asv pairs.txt --output asv.txt")
    run("score --branch cm pairs.txt --output cm.txt")
    assert scores("asv.txt")[0] == pytest.approx(system.embed(first) @ system.embed(second), abs=1e-4)
    assert scores("cm.txt")[0] == pytest.approx(system.detect(second), abs=1e-4)


def test_an_enrolled_speaker_is_the_mean_of_its_embeddings():
    own_set(a=voice(1, 0), b=voice(2, 0), c=voice(3, 0))
    write("data/own/enroll", "both a,b", "one c")
    run("score --branch asv", write("data/own/trials", "both c", "one a"))
    vectors = embeddings("exp/asv/own/embeddings.scp")
    mean = vectors["a"] + vectors["b"]
    expected = [mean @ vectors["c"] / np.linalg.norm(mean), vectors["c"] @ vectors["a"]]
    np.testing.assert_allclose(scores("exp/asv/own/scores"), expected, atol=1e-6)


def test_as_norm_follows_its_definition():
    run("score --branch asv data/dev/trials --as-norm 4")
    train, dev = embeddings("exp/asv/train/embeddings.scp"), embeddings("exp/asv/dev/embeddings.scp")
    cohort = np.array([np.mean([v for key, v in train.items() if f"/t{n}/" in key], 0) for n in range(8)])
    cohort /= np.linalg.norm(cohort, axis=1, keepdims=True)
    expected = []
    for enrol, test, _ in map(str.split, lines("data/dev/trials")):
        tops = [np.sort(cohort @ dev[key])[-4:] for key in (enrol, test)]
        expected.append(np.mean([(dev[enrol] @ dev[test] - top.mean()) / top.std() for top in tops]))
    np.testing.assert_allclose(scores("exp/asv/dev/scores"), expected, atol=1e-3)
    assert "score them alike" in refusal("fuse --method llr")
    run("score --branch asv data/eval/trials --as-norm 4")
    assert "AS-normalised" in refusal("fuse --method product")


@pytest.mark.parametrize("jobs", [2, 5, 30])
def test_shards_and_batches_do_not_change_embeddings(jobs, monkeypatch):
    run("extract --branch cm data/eval")
    expected = embeddings("exp/cm/eval/embeddings.scp")
    shutil.rmtree("exp/cm/eval")
    monkeypatch.setattr(extraction, "PART_SECONDS", 0 if jobs == 2 else 60)
    run("extract --branch cm data/eval --job 1 --nj 7")  # left over from a run with other jobs
    for job in np.random.default_rng(jobs).permutation(jobs):
        run(f"extract --branch cm data/eval --job {job + 1} --nj {jobs}")
    found = embeddings("exp/cm/eval/embeddings.scp")
    assert list(found) == sorted(expected) and not Path("exp/cm/eval/parts").exists()
    np.testing.assert_allclose(list(found.values()), list(expected.values()), atol=1e-5)


def test_cached_features_give_the_scores_of_the_audio():
    own_set(short=voice(1, 0, samples=700), odd=voice(2, 0, samples=8160), long=voice(3, 0, samples=33_333))
    write("data/own/trials", "short odd", "odd long", "long short")
    run("score --branch cm data/own --output audio.txt")
    shutil.rmtree("exp/cm/own")
    run("extract data/own")
    run("score --branch cm data/own --output cached.txt")
    np.testing.assert_allclose(scores("cached.txt"), scores("audio.txt"), atol=1e-4)


@pytest.mark.slow
def test_changed_audio_alone_is_extracted_again_even_with_cached_features(heard):
    own_set(a=voice(1, 0), b=voice(1, 1), c=voice(2, 0))
    write("data/own/trials", "a b target", "a c nontarget")
    run("extract data/own")
    run("score data/own")
    before = scores("exp/asv/own/scores")
    save("own/b.wav", voice(6, 1))
    assert "the audio has changed" in run("evaluate").err
    run("score data/own")
    after = scores("exp/asv/own/scores")
    assert heard == [3, 1] and after[1] == before[1] and abs(after[0] - before[0]) > 0.01


def test_nothing_stale_outlives_a_retrained_branch(config):
    before = scores("exp/cm/eval/scores")
    run("train-branch --branch cm --overwrite --set training.seed=1 --set training.warmup.epochs=1 --config", config)
    assert "has changed" in refusal("fuse")
    assert "stale" in refusal("verify --enroll", clip := save("a.wav", voice(1, 0)), clip)
    assert {result["system"] for result in run("evaluate --json").json["results"]} == {"asv"}
    assert run("info --json").json["fusion"]["state"].startswith("stale")
    run("score data/dev data/eval")
    run("fuse")
    assert np.abs(scores("exp/cm/eval/scores") - before).max() > 0.01
    assert run("info --json").json["fusion"]["scores"] == {"dev": "current", "eval": "current"}


def test_a_changed_dev_list_makes_the_threshold_stale():
    write("data/dev/trials", *lines("data/dev/trials")[1:])
    assert "list has changed" in refusal("pack system")


def test_a_truncated_own_ark_is_not_used():
    before = scores("exp/asv/eval/scores")
    os.truncate("exp/asv/eval/embeddings.ark", 300)
    assert "cut short" in run("score --branch asv data/eval").err
    np.testing.assert_allclose(scores("exp/asv/eval/scores"), before, atol=1e-5)


def test_unusable_audio_is_refused_by_name_and_the_rest_is_kept(heard):
    own_set(good=voice(1, 0), silent=np.zeros(9000), other=voice(2, 0))
    assert "silent (" in refusal("score", write("data/own/trials", "good silent", "good other"))
    assert not Path("exp/asv/own/scores").exists()
    run("score", write("data/own/trials", "good other"))
    assert heard == [2]


@pytest.mark.parametrize(
    ("trials", "message"), [(["a nobody"], "1 ids have no audio"), (["a b", "a b"], "1 duplicate")]
)
def test_bad_lists_are_refused_before_torch_loads(trials, message):
    own_set(a=voice(1, 0), b=voice(1, 1))
    write("data/own/trials", *trials)
    outcome = shell("python -X importtime -m sasvkit score data/own/trials", code=2)
    assert message in outcome.err and " torch\n" not in outcome.err


def test_ids_that_two_sets_give_to_different_audio_are_refused():
    own_set("one", a=voice(1, 0), b=voice(1, 1))
    own_set("two", a=voice(2, 0), b=voice(2, 1))
    assert "choose with --data" in refusal("score", write("list.txt", "a b"))
    run("score list.txt --data data/two")


def test_pipes_need_permission_and_their_status_counts():
    clip = save("a.wav", voice(1, 0))
    write("data/own/wav.scp", f"a {clip}", f"b touch ran && cat {clip} |")
    assert "--allow-pipes" in refusal("score", write("data/own/trials", "a b"))
    assert not Path("ran").exists()
    run("score data/own --allow-pipes")
    assert scores("exp/asv/own/scores")[0] == pytest.approx(1, abs=1e-5)
    write("data/own/wav.scp", f"a {clip}", f"b cat {clip}; exit 3 |")
    assert "status 3" in refusal("score data/own --allow-pipes")


def test_another_backbone_is_refused_and_a_moved_one_is_found(backbone):
    own_set(a=voice(1, 0), b=voice(1, 1))
    write("data/own/trials", "a b")
    assert "another backbone" in refusal("score data/own --backbone", tiny_conformer("other", seed=1))
    run("score data/own --backbone", Path(shutil.copytree(backbone, "moved")))


@pytest.mark.slow
def test_two_processes_on_one_output_agree():
    expected = scores("exp/asv/eval/scores")
    shutil.rmtree("exp/asv/eval")
    command = ["sasvkit", "score", "--branch", "asv", "data/eval/trials"]
    assert [job.wait() for job in [subprocess.Popen(command, env=os.environ | ENVIRONMENT) for _ in range(2)]] == [0, 0]
    np.testing.assert_allclose(scores("exp/asv/eval/scores"), expected, atol=1e-5)


def test_imported_embeddings_and_scores_make_the_same_system():
    arks = []
    for name in ("dev", "eval"):
        keys, vectors = read_vectors(Path(f"exp/asv/{name}/embeddings.ark"))
        write_ark(Path(f"{name}.ark"), zip(keys.to_pylist(), 7 * vectors))
        arks += ["--embeddings", f"{name}.ark"]
    run("import-branch --exp other --branch asv", *arks)
    run("import-branch --exp other --branch cm --scores exp/cm/dev/utt2score --scores exp/cm/eval/utt2score")
    run("score --exp other data/dev data/eval")
    run("fuse --exp other")
    np.testing.assert_allclose(scores("other/fusion/eval/scores"), scores("exp/fusion/eval/scores"), atol=1e-6)
    assert "cannot hear" in refusal("verify --exp other --enroll a.wav b.wav")
    assert "--overwrite" in refusal("import-branch --exp other --branch asv", *arks)


@pytest.mark.usefixtures("finished")
def test_a_cm_scores_all_of_track_1_whether_it_is_trained_or_imported():
    write("data/eval/cm_trials", *lines("data/eval/utt2label"))
    write("data/eval/trials", *[line for line in lines("data/eval/trials") if "clip-3" not in line])
    run("score data/dev data/eval")
    run("import-branch --exp theirs --branch cm --scores exp/cm/eval/cm_scores")
    run("score --exp theirs data/eval")
    assert len(lines("exp/cm/eval/cm_scores")) == len(lines("data/eval/wav.scp"))
    assert scores("theirs/cm/eval/cm_scores") == pytest.approx(scores("exp/cm/eval/cm_scores"))
