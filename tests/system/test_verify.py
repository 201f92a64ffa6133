import shutil
from pathlib import Path

import numpy as np
import pytest
import soxr

import sasvkit
from sasvkit.audio.read import read_file
from sasvkit.kaldi.ark import read_vectors
from sasvkit.models.inference import NetworkRunner
from sasvkit.system.cm_scores import CmScores
from tests.support import RATE, attempt, lines, refusal, run, save, scores, shell, tiny_conformer, voice, write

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
    assert found["nontarget_promise"]["bound"] > 0.01 and "too small to vouch for the wanted 1%" in outcome.out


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


@pytest.mark.slow
def test_the_starred_commands_work_as_written():
    write("trials.txt", *lines("data/eval/trials"))
    assert "min a-DCF" in shell("sasvkit score --branch asv trials.txt && sasvkit evaluate --metric adcf").out
    assert lines("exp/asv/trials/scores") == lines("exp/asv/eval/scores")


def test_importing_the_package_loads_nothing_heavy():
    loaded = shell("python -c 'import sasvkit, sys; print(*sys.modules)'").out.split()
    assert "sasvkit" in loaded and not {"torch", "numpy"} & set(loaded)


def test_a_name_stays_taken_after_retraining_and_the_message_says_who_must_enrol_again(config):
    run("enroll ann a.wav")
    run("enroll bob other.wav")
    shutil.copytree("exp/asv", "first-asv")
    run("train-branch --branch asv --overwrite --set training.epochs=1 --config", config)
    run("score data/dev")
    run("fuse")
    assert "ann, bob must enrol again" in refusal("enroll ann other.wav")
    assert "has ann, bob, who must enrol again" in refusal("verify --speaker eve same.wav")
    run("enroll ann other.wav --overwrite")
    shutil.copytree("first-asv", "exp/asv", dirs_exist_ok=True)
    run("fuse")
    assert "must enrol again" in refusal("verify --speaker ann same.wav")  # and not the first ann's voiceprint
    run("verify --speaker bob other.wav")


def test_spoofed_is_the_reason_only_where_the_cm_says_so():
    judge, reasons = sasvkit.load().judge("adcf"), set()
    judge.threshold = 0.65  # the product passes it from a cosine of 0.62
    thresholds = judge.fusion.equal_error_thresholds = {"asv": 0.4, "cm": 0.0}
    for asv in np.linspace(-1, 1, 41):
        for cm in thresholds["cm"] + np.linspace(-10, 10, 41):
            decision = judge.decide("test", asv, CmScores(cm, np.array([cm])))
            reasons.add(decision.reason)
            assert (decision.reason == "spoofed") == (not decision.accepted and cm <= thresholds["cm"])
            assert decision.reason != "another speaker" or asv <= thresholds["asv"]
            assert not judge.cm_decides_alone(CmScores(cm, np.array([cm]))) or decision.reason == "spoofed"
    assert reasons == {"same speaker", "another speaker", "spoofed", "inconclusive"}


def test_a_call_is_refused_until_a_channel_is_chosen():
    talking = np.repeat([1, 0, 1, 0, 1, 0], RATE // 2)

    def call(caller, take):
        sides = voice(6, take, samples=3 * RATE) * talking, voice(caller, take, samples=3 * RATE) * (1 - talking)
        return save(f"call-{caller}-{take}.wav", np.stack(sides, axis=1), subtype="FLOAT")

    assert "--channel" in refusal("verify --enroll", call(1, 0), call(4, 1))
    assert "--channel" in refusal("enroll ann", call(1, 0))
    system = sasvkit.load()
    alone = voice(4, 1, samples=3 * RATE) * (1 - talking)
    np.testing.assert_allclose(system.embed(call(4, 1), channel=2), system.embed(alone, RATE), atol=1e-4)
    found = attempt("verify --json --all-scores --channel 2 --enroll a.wav", call(4, 1)).json
    assert found["decisions"][0]["asv"] == pytest.approx(system.embed("a.wav") @ system.embed(alone, RATE), abs=1e-4)
    write("pairs", f"a.wav {call(4, 1)}")
    assert "--channel" in refusal("score pairs")
    run("score pairs --channel 2")
    run("score pairs")
    assert scores("exp/asv/pairs/scores") == pytest.approx([found["decisions"][0]["asv"]], abs=1e-4)


@pytest.mark.parametrize("suffix", ["mp3", "ogg", "flac", "wav"])
def test_a_spoof_in_a_second_file_joined_to_the_first_is_never_accepted(suffix):
    parts = save(f"first.{suffix}", voice(1, 4, samples=2 * RATE)), save(f"second.{suffix}", voice(1, 5, True, RATE))
    Path(f"joined.{suffix}").write_bytes(b"".join(part.read_bytes() for part in parts))
    outcome = attempt(f"verify --enroll a.wav joined.{suffix}")
    assert "spoofed" in outcome.out or "joined" in outcome.err
    assert outcome.code != 0


def test_narrowband_audio_is_pointed_out_only_if_dev_was_wideband():
    save("phone.wav", soxr.resample(voice(1, 3), RATE, 8000), 8000)
    assert "below 16 kHz" in attempt("verify --enroll a.wav phone.wav").err
    listing = [line.split() for line in lines("data/dev/wav.scp")]
    for number, entry in enumerate(listing):
        samples = read_file(entry[1]).samples  # the spoofs' marks are too high for 8 kHz
        entry[1] = save(f"dev/{number}.wav", soxr.resample(samples, RATE, 15_000), 15_000)
    write("data/dev/wav.scp", *(f"{name} {path}" for name, path in listing))
    run("score data/dev")
    run("fuse")
    outcome = attempt("verify --enroll a.wav phone.wav")
    assert outcome.code < 2 and outcome.err == ""


def test_only_the_fused_branches_load_each_on_its_own_backbone(config):
    quick = "--set training.epochs=1 --set training.warmup.epochs=0"
    other = tiny_conformer(Path("other-backbone").resolve(), seed=1)
    run(f"train-branch --branch second --task asv --set model.backbone={other}", quick, "--config", config)
    run("score data/dev")
    run("fuse --branch second --branch cm")
    expected = attempt("verify --json --all-scores --enroll a.wav same.wav").json
    other.rename("moved")
    assert "--backbone" in refusal("verify --enroll a.wav same.wav")
    assert attempt("verify --json --all-scores --enroll a.wav same.wav --backbone moved").json == expected
    run("fuse --branch asv --branch cm")
    run("verify --enroll a.wav same.wav")


def test_a_system_works_after_the_program_changes_its_folder(monkeypatch, tmp_path):
    system = sasvkit.load("exp", speakers="voices")
    monkeypatch.chdir("data")
    system.enroll("ann", tmp_path / "a.wav")
    assert system.verify(tmp_path / "same.wav", speaker="ann").accepted
    assert (tmp_path / "voices/speakers.json").is_file()
