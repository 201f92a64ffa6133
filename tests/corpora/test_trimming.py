"""`prepare-data --trim-silence`."""

from pathlib import Path

import numpy as np
import pytest

from sasvkit.audio.read import read_audio, read_file
from sasvkit.corpora import trimming
from sasvkit.kaldi.datadir import DataDir
from tests.support import RATE, SHARED, lines, needs_shared, run, save, voice, write

TRIM = "prepare-data cm-folder clips --label spoof --trim-silence"


def quiet(seconds):
    return 3e-4 * np.random.default_rng(0).standard_normal(round(seconds * RATE))


def segments():
    return {line.split()[0]: tuple(map(float, line.split()[2:])) for line in lines("data/clips/segments")}


@pytest.mark.parametrize(
    ("speech", "expected"),
    [
        ([[8000, 12000], [20000, 24000]], (0.4, 1.6)),  # the pause between the two stays
        ([[800, 31900]], (0, 2)),
        ([], (0, -1)),
    ],
)
def test_a_tenth_of_a_second_stays_on_each_side(speech, expected, monkeypatch):
    monkeypatch.setattr(trimming, "find_speech", lambda samples: np.array(speech, int).reshape(-1, 2))
    save("clips/a.wav", voice(0, 0, samples=2 * RATE))
    run(TRIM)
    assert segments() == {"a.wav": expected}
    run("validate-data --decode data/clips")


def test_unreadable_audio_stays_whole_and_is_reported():
    save("clips/quiet.wav", quiet(1))
    write("clips/broken.wav", "not audio")
    assert "broken.wav" in run(TRIM).err
    assert segments() == {"broken.wav": (0, -1), "quiet.wav": (0, -1)}


def test_preparing_again_without_the_option_removes_the_segments():
    save("clips/a.wav", quiet(1))
    run(TRIM)
    run("prepare-data cm-folder clips --label spoof")
    assert not Path("data/clips/segments").exists()


@needs_shared
def test_real_speech_is_cut_alike_however_much_silence_surrounds_it():
    speech = read_file(SHARED / "tts-clips" / "000-af_alloy.flac").samples
    save("clips/near.wav", np.concatenate([quiet(0.5), speech, quiet(0.5)]))
    save("clips/far.wav", np.concatenate([quiet(2.5), speech, quiet(3)]))
    run(TRIM)
    data = DataDir.read(Path("data/clips"))
    far, near = (len(read_audio(data[row]).samples) / RATE for row in range(2))
    assert far == pytest.approx(near, abs=0.15)
    assert len(speech) / RATE - 1 < near < len(speech) / RATE + 0.4
    assert segments()["far.wav"][0] - segments()["near.wav"][0] == pytest.approx(2, abs=0.1)
