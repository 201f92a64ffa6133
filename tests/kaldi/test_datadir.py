"""When a data directory's audio counts as changed."""

import hashlib
import os
from pathlib import Path

import numpy as np

from sasvkit.kaldi.ark import write_ark
from sasvkit.kaldi.datadir import MISSING, DataDir
from tests.support import attempt, run, save, voice, write

BOTH = np.arange(2)


def two_recordings(folder):
    files = {name: write(Path(folder, f"{name}.wav").resolve(), name * 10) for name in "ab"}
    write(f"{folder}/wav.scp", *(f"{name} {path}" for name, path in files.items()))
    return DataDir.read(Path(folder))


def test_a_signature_is_the_one_in_stored_caches():
    os.utime(write("a.wav", "12345"), ns=(1, 7))
    write("wav.scp", "a a.wav", "b gone.wav")
    expected = int.from_bytes(hashlib.blake2b(b"a.wav  [(6, 7)]", digest_size=8).digest())
    assert DataDir.read(Path()).signatures(BOTH).tolist() == [expected, MISSING]


def test_each_channel_has_its_own_signatures_and_digest():
    two_recordings("set")
    versions = [DataDir.read(Path("set"), channel=channel) for channel in (None, 1, 2)]
    assert len({signature for data in versions for signature in data.signatures(BOTH)}) == 6
    assert len({data.content_digest(BOTH) for data in versions}) == 3


def test_the_content_digest_follows_the_bytes_and_not_the_paths_or_times():
    original, copy = two_recordings("here"), two_recordings("there")
    os.utime("there/a.wav", (0, 0))
    assert copy.content_digest(BOTH) == original.content_digest(BOTH)
    assert copy.content_digest(BOTH[::-1]) != original.content_digest(BOTH)
    write("there/b.wav", "c" * 10)
    assert copy.content_digest(BOTH) != original.content_digest(BOTH)
    assert copy.content_digest(BOTH[:1]) == original.content_digest(BOTH[:1])
    os.remove("there/b.wav")
    assert copy.content_digest(BOTH) is None


def test_the_content_digest_follows_segments_ark_offsets_and_commands():
    write("tape", "sound")
    digests = []
    for location in ("tape", "tape:1", "tape:2", "cat tape |", "tac tape |"):
        write("wav.scp", f"r {location}")
        for end in (1, 2):
            write("segments", f"a r 0 {end}")
            digests.append(DataDir.read(Path()).content_digest(BOTH[:1]))
    assert None not in digests and len(set(digests)) == 10


def test_validate_data_reads_row_ranges_in_feats_scp():
    write("wav.scp", f"a {save('a.wav', voice(0, 0))}")
    write("utt2spk", "a ann")
    [offset] = write_ark(Path("f.ark"), [("a", np.zeros((3, 2)))])
    write("feats.scp", f"a f.ark:{offset}[0:1]")
    assert "1 utterance, no faults" in run("validate-data --decode .").out
    write("feats.scp", f"a f.ark:{offset}[5:9]")
    assert "range does not fit" in attempt("validate-data --decode .").err
