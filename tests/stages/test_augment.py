import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from sasvkit.audio.acoustics import add_noise, rawboost, reverberate
from sasvkit.audio.codecs import CONDITIONS, TAIL, encode, transcode
from sasvkit.audio.read import read_file
from sasvkit.base.config_file import load_config
from sasvkit.kaldi.datadir import DataDir
from sasvkit.stages.augment import KINDS
from sasvkit.training.training_set import TrainingSet
from sasvkit.training.weighted_sets import WeightedSet
from tests.audio.recordings import call
from tests.support import RATE, attempt, has_encoders, lines, refusal, run, save, shell, write

# ASVspoof5's table, but for AMR-NB's third rate, which that codec lacks.
TRACK_2 = {
    "C01": [6, 12, 18, 24, 30],
    "C02": [6.6, 8.85, 14.25, 18.25, 23.05],
    "C03": [5.75, 9.8, 16.8, 23.8, 34.2],
    "C08": [4, 8, 12, 16, 20],
    "C09": [4.75, 6.7, 7.95, 10.2, 12.2],
    "C10": [3.95, 5.95, 11, 18.2, 24.6],
}


@pytest.fixture(scope="module")
def vowel():
    """Wideband, with a wandering pitch and syllables, so that it lines up with itself at one lag only."""
    time = np.arange(4 * RATE) / RATE
    phase = 2 * np.pi * np.cumsum(130 + 35 * np.sin(3.1 * time) + 6 * time) / RATE
    sound = sum(np.cos(n * phase) / n**0.7 for n in range(2, 40)) * (1.2 + np.sin(17 * time))
    return (0.04 * sound + 0.003 * np.random.default_rng(0).standard_normal(len(time))).astype(np.float32)


def lag(copy, original):
    return int(signal.correlate(copy, original).argmax()) - len(original) + 1


def power_above(samples, hertz):
    frequencies, power = signal.welch(samples, RATE)
    return power[frequencies > hertz].sum() / power.sum()


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.slow
def test_each_codec_has_its_bit_rate_bandwidth_length_and_alignment(condition, vowel):
    if not has_encoders(condition) or not shutil.which("ffprobe"):
        pytest.skip("ffmpeg, ffprobe or this encoder is not installed")
    codecs = CONDITIONS[condition]
    expected = TRACK_2.get(condition, [codec.kbps for codec in codecs])
    for path, codec, kbps in zip(encode([vowel] * len(codecs), codecs, Path()), codecs, expected):
        kind = codec.container.replace("adts", "aac")
        probe = f"ffprobe -v error -f {kind} -show_entries packet=size -of default=nw=1:nk=1 {path}"
        payload = sum(map(int, subprocess.check_output(probe.split()).split()))
        framing = 0.2 * kbps if kind == "aac" else 0.7  # AAC's rate is a loose average; AMR adds two bytes a frame
        assert payload * 8 / 1000 / ((len(vowel) + TAIL) / RATE) == pytest.approx(kbps, abs=framing + 0.03 * kbps)
    copies = transcode([vowel] * len(codecs), codecs)
    for copy in copies:
        assert len(copy) == len(vowel) and abs(lag(copy, vowel)) <= 16
        assert np.abs(copy - vowel).max() > 1e-3
    kept = power_above(copies[-1], 4700) / power_above(vowel, 4700)
    if condition in ("C08", "C09", "C10", "C11"):
        assert kept < 0.01
    else:
        assert kept > 0.2


@pytest.mark.parametrize("effect", [add_noise, reverberate, rawboost])
def test_acoustic_effects_keep_length_and_alignment(effect, vowel):
    for seed in range(5):
        copy = effect(vowel, np.random.default_rng(seed))
        assert len(copy) == len(vowel) and abs(lag(copy, vowel)) <= 3 and np.abs(copy - vowel).max() > 1e-3


def test_users_noises_and_rooms_are_used(vowel):
    write("own/wav.scp", f"a {save('a.wav', vowel)}")
    write("own/utt2spk", "a s")
    save("noises/hum.wav", np.sin(2 * np.pi * 50 * np.arange(RATE) / RATE) / 2)
    save("rooms/echo.wav", np.bincount([100, 900], [0.9, 0.3]))
    run("augment own --kind noise --noises noises")
    run("augment own --kind reverb --rirs rooms")
    noisy, echoing = (read_file(lines(f"own_{kind}/wav.scp")[0].split()[1]).samples for kind in ("noise", "reverb"))
    assert power_above(noisy - vowel, 200) < 1e-3
    assert np.corrcoef(echoing[800:], vowel[800:] + vowel[:-800] / 3)[0, 1] > 0.9999


def test_a_call_is_augmented_only_on_a_chosen_channel_but_may_serve_as_noise():
    sides = call()
    write("own/wav.scp", f"a {save('calls/a.wav', sides)}")
    write("own/utt2spk", "a s")
    assert "--channel" in attempt("augment own --kind noise").err
    for channel in (1, 2):
        run("augment own --kind noise --noises calls --channel", channel)
        copy = read_file(lines("own_noise/wav.scp")[0].split()[1]).samples
        assert np.corrcoef(copy, sides[:, channel - 1])[0, 1] > 0.8


def test_the_codec_kind_has_the_conditions_of_track_2():
    assert set(KINDS["codec"]) == {*TRACK_2, "C11"}


def test_copies_keep_labels_resume_and_are_drawn_alike_for_both_classes(prepared, monkeypatch):
    conditions = [condition for condition in KINDS["codec"] if has_encoders(condition)]
    if not conditions:
        pytest.skip("ffmpeg is not installed")
    monkeypatch.setitem(KINDS, "codec", conditions)
    run("augment data/train --job 1 --nj 2")
    made = {path: path.stat().st_mtime_ns for path in Path("data/train_codec").rglob("*.flac")}
    assert len(made) == 24 and not Path("data/train_codec/wav.scp").exists()
    run("augment data/train")
    assert all(path.stat().st_mtime_ns == time for path, time in made.items())
    run("validate-data data/train_codec --decode")
    assert {line.split()[1] for line in lines("data/train_codec/utt2codec")} == set(conditions)
    train = TrainingSet([WeightedSet(DataDir.read(Path("data/train")))], load_config("cm", Path("use-codecs.yaml")))
    rng, coded = np.random.default_rng(0), Counter()
    for row in np.tile(train.rows, 300):
        folder, version = train.draw_version(row, rng)
        assert train.folders[folder].data.spoofed[version] == train.spoofed[row]
        coded[train.spoofed[row]] += folder
    assert [coded[False] / 32 / 300, coded[True] / 16 / 300] == pytest.approx([0.35, 0.35], abs=0.025)


@pytest.mark.slow
def test_a_missing_encoder_stops_the_stage_at_its_start(prepared):
    command = f"PATH={Path('bin').resolve()} {sys.executable} -m sasvkit augment data/train"
    assert "apt-get install ffmpeg" in shell(command, code=2).err
    write("bin/ffmpeg", "#!/bin/sh", "echo libopus libspeex pcm_mulaw pcm_alaw sbc").chmod(0o755)
    assert "lacks the encoders libopencore_amrnb, libvo_amrwbenc" in shell(command, code=2).err
    assert not Path("data/train_codec").exists()


def test_copies_of_changed_audio_are_not_trained_on(prepared, config):
    training = "train-branch --branch cm --set training.augment.noise=0.5 --config"
    assert "sasvkit augment data/train --kind noise" in refusal(training, config)
    run("augment data/train --kind noise")
    write("data/train/wav.scp", *lines("data/train/wav.scp")[1:])
    assert "has changed since" in refusal(training, config)
    assert "data directory of its own" in refusal("augment data/train --kind noise --output data/dev")
