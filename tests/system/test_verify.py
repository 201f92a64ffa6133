import shutil
from pathlib import Path

import numpy as np
import pytest
import soxr

import sasvkit
from sasvkit.kaldi.ark import read_vectors
from sasvkit.models.inference import NetworkRunner
from tests.support import RATE, attempt, lines, refusal, run, save, scores, shell, voice, write

pytestmark = pytest.mark.usefixtures("finished")


@pytest.fixture(autouse=True)
def _clips():
    for name, samples in {"a": voice(1, 0), "b": voice(1, 1), "other": voice(4, 0), "fake": voice(1, 2, True)}.items():
        save(f"{name}.wav", samples)
    save("same.wav", voice(1, 3))


@pytest.mark.parametrize(
    ("test", "code", "reason"), [("same", 0, "same speaker"), ("other", 1, "another speaker"), ("fake", 1, "spoofed")]
)
def test_the_decision_its_reason_and_the_exit_status(test, code, reason):
    outcome = attempt(f"verify --enroll a.wav --enroll b.wav {test}.wav")
    assert outcome.code == code and reason in outcome.out
    assert "operating point strict, fitted on dev" in outcome.out and "misses" in outcome.out
    found = attempt(f"verify --json --enroll a.wav --enroll b.wav same.wav {test}.wav").json
    assert found["accepted"] == (code == 0) and found["decisions"][1]["reason"] == reason
    assert found["dev_nontarget_rate"] <= 0.01 and found["dev_spoof_rate"] <= 0.01


@pytest.mark.parametrize(
    ("method", "options"), [("product", ""), ("cascade", ""), ("double-gating", ""), ("llr", "--as-norm 4")]
)
def test_verify_agrees_with_the_scored_list_whether_or_not_asv_is_skipped(method, options):
    run("score data/dev data/eval", options)
    run("fuse --method", method)
    system, audio = sasvkit.load(), dict(map(str.split, lines("data/dev/wav.scp")))
    trials = [line.split() for line in lines("data/dev/trials")]
    for (enrol, test, _), score in zip(trials, scores("exp/fusion/dev/scores")):
        full, quick = (system.verify(audio[test], audio[enrol], all_scores=every) for every in (True, False))
        assert full.score == pytest.approx(score, abs=1e-3)
        assert full.accepted == quick.accepted == (score > full.threshold) and full.reason == quick.reason


def test_the_asv_pass_is_skipped_for_a_clear_spoof(monkeypatch):
    system, asked, original = sasvkit.load(), [], NetworkRunner.__call__
    system.enroll("ann", "a.wav")
    monkeypatch.setattr(NetworkRunner, "__call__", lambda *given: asked.append(given[2]) or original(*given))
    assert system.verify("fake.wav", speaker="ann").asv is None and asked == [["cm"]]


def test_a_genuine_opening_does_not_hide_a_spoof():
    spliced = np.concatenate([voice(1, 4, samples=4 * RATE), voice(1, 5, True)])
    assert sasvkit.load().verify((spliced, RATE), "a.wav").reason == "spoofed"


def test_silence_nan_spoofed_enrolment_and_missing_files_are_errors():
    click = np.zeros(RATE)
    click[100] = 0.5
    for name, samples in {"quiet": np.zeros(RATE), "nan": np.full(RATE, np.nan), "click": click}.items():
        save(f"{name}.wav", samples, subtype="FLOAT")
        assert f"{name}.wav" in refusal(f"verify --enroll {name}.wav {name}.wav")
        assert f"{name}.wav" in refusal(f"verify --enroll a.wav same.wav {name}.wav")
    assert "gone.wav does not exist" in refusal("verify --enroll a.wav gone.wav")
    assert "fake.wav seems spoofed" in refusal("verify --enroll a.wav --enroll fake.wav same.wav")
    assert "seems spoofed" in refusal("enroll ann fake.wav")


def test_without_a_threshold_it_refuses():
    shutil.rmtree("exp/fusion")
    assert "no fitted fusion" in refusal("verify --enroll a.wav same.wav")
    shutil.rmtree("exp/asv/dev")
    run("fuse")
    assert "no threshold" in refusal("verify --enroll a.wav same.wav")


def test_a_crash_is_not_a_rejection(monkeypatch):
    monkeypatch.setattr(NetworkRunner, "__call__", lambda *_: 1 / 0)
    assert attempt("verify --enroll a.wav same.wav").code == 2


def test_stored_speakers_are_a_kaldi_ark_tied_to_their_branch(config):
    run("enroll ann a.wav b.wav")
    run("enroll <b>ö other.wav")
    stored, direct = (
        run(f"verify --json {who} same.wav").json for who in ("--speaker ann", "--enroll a.wav --enroll b.wav")
    )
    assert stored["decisions"][0]["score"] == pytest.approx(direct["decisions"][0]["score"], abs=1e-6)
    assert read_vectors(next(Path("exp/speakers").glob("*.ark")))[0].to_pylist() == ["<b>ö", "ann"]
    assert "--overwrite" in refusal("enroll ann other.wav")
    assert "bob is not enrolled" in refusal("verify --speaker bob same.wav")
    run("train-branch --branch asv --overwrite --set training.epochs=1 --config", config)
    run("score data/dev")
    run("fuse")
    assert "enrolled with other branches" in refusal("verify --speaker ann same.wav")


def test_paths_and_arrays_singly_and_in_batches_agree():
    system, clips = sasvkit.load(), [voice(2, 0, samples=count) for count in (560, 7999, 8000, 8001, 64_601)]
    paths = [save(f"{number}.wav", clip, subtype="FLOAT") for number, clip in enumerate(clips)]
    for method in (system.embed, system.detect):
        np.testing.assert_allclose(method(paths), [method(clip, RATE) for clip in clips], atol=1e-4)
    assert system.embed(soxr.resample(clips[-1], RATE, 44_100), 44_100) @ system.embed(paths[-1]) > 0.98
    with pytest.raises(sasvkit.SasvkitError, match="no sample rate"):
        system.embed(clips[1])


def test_the_starred_commands_work_as_written():
    write("trials.txt", *lines("data/eval/trials"))
    assert "min a-DCF" in shell("sasvkit score --branch asv trials.txt && sasvkit evaluate --metric adcf").out
    assert lines("exp/asv/trials/scores") == lines("exp/asv/eval/scores")


def test_importing_the_package_loads_nothing_heavy():
    loaded = shell("python -c 'import sasvkit, sys; print(*sys.modules)'").out.split()
    assert "sasvkit" in loaded and not {"torch", "numpy"} & set(loaded)
