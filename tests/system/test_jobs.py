"""The jobs around `verify`: screening, managing speakers, identifying and recalibrating."""

import csv
import io
import shutil
from pathlib import Path

import kaldiio
import numpy as np
import pytest
from scipy import stats

import sasvkit
from sasvkit.scoring.pooling import unit
from sasvkit.system import speaker_arks
from sasvkit.system.identification import list_margin
from tests.support import RATE, attempt, refusal, run, save, shell, voice, write

pytestmark = pytest.mark.usefixtures("finished")


@pytest.fixture(autouse=True)
def _clips():
    for speaker, name in {1: "ann", 4: "bob", 7: "eve"}.items():
        for take in range(3):
            save(f"{name}{take}.wav", voice(speaker, take))
    save("fake.wav", voice(1, 2, True))


def stored_bytes():
    return {path: path.read_bytes() for path in Path("exp/speakers").iterdir()}


def test_detect_judges_a_folder_and_gives_a_bad_file_its_own_row():
    parts = [voice(1, 1, samples=8000), voice(1, 2, True, samples=8000), voice(1, 3, samples=8000)]
    save("calls/mixed.wav", np.concatenate(parts))
    save("calls/=1+1.wav", voice(1, 0))
    write("calls/broken.wav", "no audio")
    outcome = attempt("detect calls --json")
    genuine, broken, mixed = outcome.json["detections"]
    assert outcome.code == 2 and "broken.wav is damaged" in broken["error"] and "broken.wav" in outcome.err
    assert [own["genuine"] for own in (genuine, broken, mixed)] == [True, False, False]
    [(start, end)] = mixed["suspect"]
    assert 0 < start < 0.75 < end < 1.5 and genuine["suspect"] == []
    assert mixed["score"] == pytest.approx(sasvkit.load().detect("calls/mixed.wav"), abs=1e-4)

    shutil.copy("calls/=1+1.wav", ".")
    _, *rows = csv.reader(io.StringIO(attempt("detect --csv =1+1.wav fake.wav").out))
    assert [row[:2] for row in rows] == [["'=1+1.wav", "genuine"], ["fake.wav", "spoofed"]]
    assert [attempt("detect", name).code for name in ("ann0.wav", "fake.wav")] == [0, 1]
    assert attempt("detect ann0.wav --threshold 1000").code == 1


def test_detect_needs_only_a_cm():
    run("attach exp/cm --exp alone")
    assert "not fitted on any dev set" in run("detect --exp alone ann0.wav").out
    assert attempt("detect --exp alone fake.wav").code == 1


def test_verify_judges_the_other_files_too():
    outcome = attempt("verify --json --enroll ann0.wav missing.wav ann1.wav gone.wav bob0.wav")
    assert outcome.code == 2 and not outcome.json["accepted"]
    assert [own.get("reason") for own in outcome.json["decisions"]] == [None, "same speaker", None, "another speaker"]
    with pytest.raises(sasvkit.AudioError, match=r"missing\.wav"):
        sasvkit.load().verify(["ann1.wav", "missing.wav"], "ann0.wav")


def test_audio_may_be_bytes_an_open_file_or_a_time_range():
    system = sasvkit.load()
    expected = system.detect("fake.wav")
    with open("fake.wav", "rb") as file:
        assert system.detect([file, Path("fake.wav").read_bytes()]) == pytest.approx([expected] * 2, abs=1e-4)
    joined = np.concatenate([voice(4, 0, samples=RATE), voice(1, 2, True), voice(4, 1)])
    start, end = 1, 1 + 9000 / RATE
    for whole in (save("joined.wav", joined, subtype="FLOAT"), (joined, RATE)):
        detection = system.screen(sasvkit.Excerpt(whole, start, end))
        assert detection.score == pytest.approx(system.detect(voice(1, 2, True), RATE), abs=1e-4)
        assert detection.windows[0].start == 1
    assert "no audio from 2.0 to 1.0 s" in refusal("detect joined.wav --start 2 --end 1")
    assert "ends at" in attempt("detect joined.wav --end 60").err
    with open("fake.wav") as text, pytest.raises(sasvkit.AudioError, match="'rb'"):
        system.detect(text)


@pytest.mark.slow
def test_audio_may_come_from_standard_input():
    assert "same speaker" in shell("cat ann1.wav | sasvkit verify --enroll ann0.wav -").out


def test_added_recordings_count_as_if_enrolled_at_once():
    run("enroll once ann0.wav ann1.wav ann2.wav")
    run("enroll added ann0.wav ann1.wav")
    run("enroll added --add ann2.wav")
    [ark] = Path("exp/speakers").glob("*.ark")
    vectors = dict(kaldiio.load_ark(str(ark)))
    expected = unit(sasvkit.load().embed(["ann0.wav", "ann1.wav", "ann2.wav"]).sum(axis=0, keepdims=True))[0]
    np.testing.assert_allclose([vectors["added"], vectors["once"]], [expected] * 2, atol=1e-5)
    assert run("speakers list --json").json["speakers"][0] == {"name": "added", "current": True, "recordings": 3}
    before = stored_bytes()
    assert "another speaker" in refusal("enroll added --add bob0.wav")
    assert "not enrolled" in refusal("enroll nobody --add ann0.wav")
    assert stored_bytes() == before


def test_removal_leaves_no_trace_under_any_model(config):
    run("enroll ann ann0.wav")
    run("enroll bob bob0.wav")
    [ark] = Path("exp/speakers").glob("*.ark")
    vector = dict(kaldiio.load_ark(str(ark)))["ann"].tobytes()
    shutil.copy(ark, ark.with_name(f"{'0' * 24}.ark"))
    shutil.copy(ark, ark.with_name(f".{'0' * 32}.tmp"))  # as a killed enrolment leaves it
    run("train-branch --branch asv --overwrite --set training.epochs=0 --config", config)
    assert run("speakers list").out.count("must enrol again") == 2
    run("speakers remove ann")
    assert not any(b"ann" in content or vector in content for content in stored_bytes().values())
    assert [own["name"] for own in run("speakers list --json").json["speakers"]] == ["bob"]
    assert "not enrolled" in refusal("speakers remove ann")


def test_an_enrolment_rewrites_one_ark_and_a_running_system_sees_it(monkeypatch):
    monkeypatch.setattr(speaker_arks, "SPEAKERS_IN_AN_ARK", 1)
    running = sasvkit.load()
    run("enroll ann ann0.wav")
    assert running.identify("bob1.wav").reason == "nobody"
    [first] = Path("exp/speakers").glob("*.ark")
    inode = first.stat().st_ino
    run("enroll bob bob0.wav")
    assert first.stat().st_ino == inode and running.identify("bob1.wav").speaker == "bob"
    run("speakers remove ann")
    run("enroll eve eve0.wav")
    assert running.speakers.names() == ["bob", "eve"]


def test_identify_ranks_the_speakers_or_says_nobody_or_spoofed():
    assert "has nobody" in refusal("identify ann1.wav")
    run("enroll ann ann0.wav")
    run("enroll bob bob0.wav")
    outcome = attempt("identify --json ann1.wav eve0.wav fake.wav")
    known, stranger, spoof = outcome.json["identifications"]
    assert outcome.code == 1 and attempt("identify bob1.wav").code == 0
    assert [own["reason"] for own in (known, stranger, spoof)] == ["enrolled speaker", "nobody", "spoofed"]
    assert [own["speaker"] for own in (known, stranger, spoof)] == ["ann", None, None]
    system = sasvkit.load()
    by_verify = [{"speaker": name, "asv": system.verify("ann1.wav", speaker=name).asv} for name in ("ann", "bob")]
    assert known["candidates"] == [pytest.approx(own, abs=1e-5) for own in by_verify]


@pytest.mark.parametrize("speakers", [1, 30, 100_000])
def test_a_stranger_passes_for_any_of_many_no_more_often_than_for_one(speakers):
    fusion, nontargets = sasvkit.load().fusion, stats.norm(0.1, 0.08)
    fusion.nontarget_spread = nontargets.std()
    threshold = nontargets.isf(0.01) + list_margin(fusion, speakers)
    assert 1 - nontargets.cdf(threshold) ** speakers == pytest.approx(0.01, rel=0.01)


def test_calibrate_fits_a_new_pack_on_a_folder_and_leaves_the_old_one():
    for speaker in range(6):
        for take in range(4):
            save(f"mine/s{speaker}/day{take % 2}/{take}.wav", voice(speaker, 50 + take))
    run("pack old")
    run("enroll ann ann0.wav --exp old")
    assert "has no spoofs" in refusal("calibrate mine --exp old --output new")
    for speaker in range(6):
        save(f"mine/s{speaker}/spoof/0.wav", voice(speaker, 60, True))
    stored = sasvkit.load("old").judge().point
    found = run("calibrate mine --exp old --output new --json --nontarget-rate 0.05").json
    assert sasvkit.load("old").judge().point == stored
    assert found["before"]["asv_threshold"] == stored.asv_threshold != found["after"]["asv_threshold"]

    run("prepare-data folder mine --dev-share 1 --output theirs")
    trials = [line.split() for line in Path("theirs/dev/trials").read_text().splitlines()]
    impostors = [(f"mine/{enrol}", f"mine/{test}") for enrol, test, label in trials if label == "nontarget"]
    for pack, point in (("old", found["before"]), ("new", found["after"])):
        system = sasvkit.load(pack)
        enrolments, tests = map(list, zip(*impostors))
        cosines = np.vecdot(system.embed(enrolments), system.embed(tests))
        accepted = (cosines > point["asv_threshold"]) & (system.detect(tests) > point["cm_gate"])
        assert accepted.mean() == pytest.approx(point["nontarget"], abs=0.02)
    assert attempt("verify --exp new --speakers old/speakers --speaker ann ann1.wav").code == 0
    assert "is not empty" in refusal("calibrate mine --exp old --output new")
