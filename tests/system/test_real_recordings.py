"""Pauses, noise and long recordings."""

import shutil
from dataclasses import asdict

import numpy as np
import pytest

import sasvkit
from tests.support import (
    RATE,
    SHARED,
    attempt,
    needs_shared,
    noise,
    real_clips,
    refusal,
    run,
    save,
    scores,
    voice,
    write,
)


@pytest.mark.usefixtures("finished")
def test_each_window_shows_where_a_recording_was_judged_fake():
    parts = [voice(1, 1, samples=8000), voice(1, 2, True, samples=8000), voice(4, 3, samples=8000)]
    test, enrol = save("test.wav", np.concatenate(parts)), save("a.wav", voice(1, 0))
    [decision] = attempt("verify --json --all-scores --enroll", enrol, test).json["decisions"]
    windows = decision["windows"]
    assert (windows[0]["start"], windows[-1]["end"]) == (0, pytest.approx(1.5, abs=0.01))
    worst = min(windows, key=lambda window: window["cm"])
    assert worst["cm"] == decision["cm"] and worst["start"] < 0.75 < worst["end"]
    assert windows[0]["asv"] > windows[-1]["asv"] + 0.2
    assert [asdict(window) for window in sasvkit.load().verify(test, enrol, all_scores=True).windows] == windows


@needs_shared
def test_pauses_are_left_out_unless_they_are_to_be_kept(prepared, config):
    for branch in ("asv", "cm"):
        quick = "--set training.epochs=0 --set audio.keep_pauses=false"
        run("train-branch --branch", branch, "--config", config, quick)
    speech = real_clips("a00")[0]
    for name, seconds in {"short": 3, "long": 9}.items():
        save(f"{name}.wav", np.concatenate([speech, noise(9)[: seconds * RATE]]))
    write("pairs", *(f"{save('plain.wav', speech)} {name}.wav" for name in ("plain", "short", "long")))
    run("score pairs")
    by_default = scores("exp/asv/pairs/scores")
    run("score pairs --keep-pauses")
    hearing_all = scores("exp/asv/pairs/scores")
    assert by_default[0] == pytest.approx(hearing_all[0], abs=1e-5)
    assert by_default[1] == pytest.approx(by_default[2], abs=1e-5)
    assert hearing_all[2] != pytest.approx(by_default[2], abs=1e-4)

    run("score data/dev")
    run("fuse")
    busy_tone = 0.1 * np.sin(np.arange(4 * RATE) * 0.17) * (np.arange(4 * RATE) % RATE < RATE / 2)
    for path in save("tone.wav", busy_tone), save("noise.wav", noise(4, 0.05)):
        assert f"{path} holds no speech" in refusal("verify --enroll plain.wav", path)
        assert f"{path} holds no speech" in refusal("enroll ann", path)
        assert "holds no speech" not in attempt("verify --keep-pauses --enroll", path, path).err


@pytest.mark.slow
@needs_shared
def test_a_stored_system_hears_the_speech_and_no_spoof_hides_in_a_pause():
    system = sasvkit.load(shutil.copytree(SHARED / "system-v1", "system"))
    genuine, spoof = real_clips("a00")[0], real_clips("a05")[0]
    system.enroll("ann", genuine, RATE)  # with the same clip, so that only the CM can reject

    def verify(*parts):
        return system.verify(np.concatenate(parts), speaker="ann", sample_rate=RATE)

    assert verify(genuine).accepted
    padded = verify(noise(4), genuine, noise(4, seed=1))
    assert padded.accepted and padded.windows[0].start > 3.5 and padded.windows[-1].end < 7.5
    for hidden in (0.02 * spoof, spoof[: 3 * RATE // 2]):
        assert verify(genuine, noise(2, 1e-4), hidden, noise(2, 1e-4), genuine).reason == "spoofed"
