"""Audio comes from files, arks, named pipes and commands."""

import os
import sys
import threading
from pathlib import Path

import kaldi_native_io
import kaldiio
import numpy as np
import pytest

from sasvkit.audio.read import read_audio, read_file
from sasvkit.base.errors import AudioError
from sasvkit.kaldi.datadir import DataDir, Utterance
from tests.audio.recordings import by_soundfile, speech
from tests.support import RATE, run, save, shell, write

PCM = {name: (speech(seed, 1) * 2**15).astype(np.int16) for seed, name in enumerate("ab")}


def write_with_kaldi():
    with kaldi_native_io.WaveWriter("ark,scp:audio.ark,wav.scp") as writer:
        for name, samples in PCM.items():
            writer.write(name, kaldi_native_io.WaveData(RATE, samples[None].astype(np.float32)))


def write_with_espnet():
    entries = {name: (samples, RATE) for name, samples in PCM.items()}
    kaldiio.save_ark("audio.ark", entries, scp="wav.scp", write_function="soundfile", write_kwargs={"format": "FLAC"})


@pytest.mark.parametrize("write_ark", [write_with_kaldi, write_with_espnet])
def test_audio_in_an_ark_is_read_unless_it_is_cut(write_ark):
    write_ark()
    write("utt2spk", "a ann", "b bob")
    assert "no faults" in run("validate-data --decode .").out
    data = DataDir.read(Path())
    for row, samples in enumerate(PCM.values()):
        np.testing.assert_array_equal(read_audio(data[row]).samples, samples / 2**15)
    os.truncate("audio.ark", os.path.getsize("audio.ark") - 100)
    with pytest.raises(AudioError, match=r"^b .*cut short"):
        read_audio(data[1])
    with pytest.raises(AudioError, match="points to no audio"):
        read_file("audio.ark:7")


def test_a_file_whose_name_looks_like_an_ark_entry_is_a_file():
    Path("call 10:30").write_bytes(by_soundfile(PCM["a"], "WAV"))
    np.testing.assert_array_equal(read_file("call 10:30").samples, PCM["a"] / 2**15)


def test_a_named_pipe_is_read():
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[by_soundfile(PCM["a"], "FLAC")], daemon=True)
    writer.start()
    np.testing.assert_array_equal(read_file("pipe").samples, PCM["a"] / 2**15)


def test_standard_input_and_process_substitution_are_read():
    save("a.wav", PCM["a"])
    script = write(
        "lengths.py",
        "import sys",
        "from sasvkit.audio.read import read_file",
        "print(*(len(read_file(path).samples) for path in sys.argv[1:]))",
    )
    assert shell(f"cat a.wav | {sys.executable} {script} /dev/stdin <(cat a.wav)").out.split() == ["16000", "16000"]


def test_a_folder_is_not_said_to_be_missing():
    with pytest.raises(AudioError, match="is no file"):
        read_file(Path.cwd())


def test_a_command_runs_only_when_allowed_and_its_status_counts():
    save("a.wav", PCM["a"])
    utterance = Utterance("a", "touch ran; cat a.wav |")
    with pytest.raises(AudioError):
        read_audio(utterance)
    assert not Path("ran").exists()
    np.testing.assert_array_equal(read_audio(utterance, allow_pipes=True).samples, PCM["a"] / 2**15)
    with pytest.raises(AudioError, match="status 3"):
        read_audio(Utterance("a", "cat a.wav; exit 3 |"), allow_pipes=True)
