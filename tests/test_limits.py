"""Past a limit comes a refusal, and below it bounded memory. Both are tried under a cap on the data segment."""

import struct

import numpy as np
import pytest
import soundfile

from tests.support import RATE, save, scores, shell, voice, write


def capped(command, megabytes=1500, code=2):
    return shell(f"ulimit -d {megabytes * 1024}; sasvkit {command}", code=code, OPENBLAS_NUM_THREADS="1").err


def sparse(name, start, size):
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(size)


def test_audio_past_four_hours():
    size = 2 * RATE * 30 * 3600
    layout = struct.pack("<IHHIIHH", 16, 1, 1, RATE, 2 * RATE, 2, 16)
    header = b"RIFF%sWAVEfmt %sdata%s" % (struct.pack("<I", size + 36), layout, struct.pack("<I", size))
    sparse("long.wav", header, size + 44)
    write("own/wav.scp", "long long.wav")
    assert "limit of 4 hours" in capped("validate-data own --decode")


def test_an_endless_line_or_config():
    sparse("list", b"x" * 2**22, 2**33)
    assert "list:1: the line is longer than" in capped("evaluate --scores list")
    assert "longer than" in capped("config --config list")


def test_an_ark_that_declares_a_huge_entry():
    sparse("x.ark", b"a \0BFM " + struct.pack("<bibi", 4, 2**20, 4, 2**11), 2**34)
    assert "past the limit" in capped("import-branch --branch asv --embeddings x.ark")


@pytest.mark.slow
def test_an_hour_of_audio_is_scored_to_its_end(finished):
    with soundfile.SoundFile("hour.wav", "w", RATE, 1) as file:
        for piece in [voice(1, 0, samples=60 * RATE)] * 60 + [voice(1, 0, True)]:
            file.write(piece)
    write("pairs", f"{save('a.wav', voice(1, 1))} hour.wav", "hour.wav a.wav")
    capped("score pairs", 2600, code=0)  # importing a CUDA build of torch takes 750 MB of that
    assert np.sign(scores("exp/cm/pairs/scores")).tolist() == [-1, 1]
    assert scores("exp/asv/pairs/scores")[0] > 0.5
