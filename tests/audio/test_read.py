from pathlib import Path

import numpy as np
import pytest

from sasvkit.audio.read import audio_files, from_array, read_audio, read_file
from sasvkit.base.errors import AudioError
from sasvkit.kaldi.datadir import DataDir
from tests.support import RATE, run, save, voice, write


def chord(rate):
    time = np.arange(rate) / rate
    return 0.3 * np.sin(2 * np.pi * 440 * time) + 0.2 * np.sin(2 * np.pi * 1234 * time)


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "tolerance"),
    [
        ("a.wav", 8000, "PCM_16", 1e-3),
        ("a.wav", 22_050, "PCM_24", 1e-3),
        ("a.wav", 48_000, "FLOAT", 1e-3),
        ("a.flac", 44_100, "PCM_24", 1e-3),
        ("a.ogg", 44_100, "VORBIS", 0.03),
        ("a.mp3", 48_000, "MPEG_LAYER_III", 0.03),
    ],
)
def test_stereo_at_any_rate_becomes_the_same_mono(name, rate, subtype, tolerance):
    found = read_file(save(name, np.outer(chord(rate), [1.5, 0.5]), rate, subtype=subtype)).samples
    assert len(found) == RATE
    np.testing.assert_allclose(found[500:-500], chord(RATE)[500:-500], atol=tolerance)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        *((chord(RATE)[:count], "too short") for count in (0, 399, 559)),
        (np.zeros(RATE), "silent"),
        (np.full(RATE, 0.2), "silent"),
        (np.outer(chord(RATE), [1, -1]), "channels cancel"),
        (np.append(chord(RATE), np.nan), "NaN"),
        (chord(RATE) * 2**15, "unscaled"),
    ],
)
def test_unusable_samples_are_refused_by_name(samples, message):
    with pytest.raises(AudioError, match=f"^bad.wav .*{message}"):
        read_file(save("bad.wav", samples, subtype="FLOAT"))
    with pytest.raises(AudioError, match=f"^array 3 .*{message}"):
        from_array(samples, RATE, "array 3")


@pytest.mark.parametrize("length", [560, 64_599, 64_600, 64_601, 2**18 + 1])
def test_usable_lengths_are_kept(length):
    samples = np.resize(chord(RATE), length)
    np.testing.assert_allclose(read_file(save("a.flac", samples)).samples, samples, atol=2**-15)


def test_a_missing_file_and_one_that_is_not_audio_are_refused():
    with pytest.raises(AudioError, match="does not exist"):
        read_file("gone.wav")
    with pytest.raises(AudioError, match="not audio"):
        read_file(write("notes.wav", "These are notes."))


def test_integer_arrays_and_either_channel_order_are_read():
    pcm = np.outer([1, 1], chord(RATE) * 2**15).astype(np.int16)
    for samples in (pcm, pcm.T, pcm[0]):
        np.testing.assert_allclose(from_array(samples, RATE, "x").samples, chord(RATE), atol=1e-4)


def test_segments_are_honoured():
    write("wav.scp", f"tape {save('tape.wav', samples := voice(0, 0, samples=3 * RATE), subtype='FLOAT')}")
    write("segments", "middle tape 0.5 1.25", "rest tape 2 -1", "too-late tape 2.5 9")
    data = DataDir.read(Path())
    np.testing.assert_array_equal(read_audio(data[0]).samples, samples[8000:20_000])
    np.testing.assert_array_equal(read_audio(data[1]).samples, samples[32_000:])
    with pytest.raises(AudioError, match="before its segment does"):
        read_audio(data[2])


def test_narrowband_audio_gets_one_summary_line():
    write("own/wav.scp", *(f"u{n} {save(f'{n}.wav', chord(8000), 8000)}" for n in range(5)))
    said = run("extract own").err
    assert said.count("below 16 kHz") == 1 and "5 recordings" in said


def test_a_folder_gives_all_its_recordings_and_counts_the_other_files(capsys):
    recordings = ["ann/a.AIF", "ann/b.amr", "ann/c.caf", "bob/d.mp4", "bob/deep/e.wav"]
    for name in [*recordings, "ann/notes.txt", "bob/f.xyz", "bob/._d.mp4", ".trash/g.wav"]:
        write(Path("root", name))
    Path("root/bob/loop").symlink_to("..")
    assert audio_files(Path("root")) == recordings
    said = capsys.readouterr().err
    assert "skipped 2 files" in said and "bob/f.xyz" in said
