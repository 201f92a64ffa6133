"""The labels that the names in a user's own folder give."""

from pathlib import Path

import pytest

from tests.corpora.trees import empty_recordings
from tests.support import lines, refusal, run, write


def voices_with(*files):
    root = empty_recordings(Path("voices"), [f"s{number}" for number in range(6)])
    for file in files:
        write(root / file)
    return root


def values(name):
    """The entries of one list, from all sets."""
    return dict(line.split() for path in Path("data").glob(f"*/{name}") for line in lines(path))


@pytest.mark.parametrize(
    ("file", "label", "attack"),
    [
        ("s0/spoof/1.wav", "spoof", "spoof"),
        ("s0/fakes/1.wav", "spoof", "spoof"),
        ("s0/Deep-Fakes/xtts/1.wav", "spoof", "xtts"),
        ("s0/day0/FAKE_2/tts/x/1.wav", "spoof", "tts"),
        ("s0/kitchen/1.wav", "bonafide", "bonafide"),
        ("s0/cyclone/1.wav", "bonafide", "bonafide"),
        ("s0/conversation/1.wav", "bonafide", "bonafide"),
        ("Ai/day0/1.wav", "bonafide", "bonafide"),
        ("Watts/Pittsburgh/1.wav", "bonafide", "bonafide"),
        ("ann/genuine/fake-news.wav", "bonafide", "bonafide"),
    ],
)
def test_clear_paths_get_their_labels(file, label, attack):
    run("prepare-data folder", voices_with(file))
    assert values("utt2label")[file] == label
    assert values("utt2attack")[file] == attack


@pytest.mark.parametrize(
    "files",
    [
        "fakes/s0/1.wav",
        "real/s0/1.wav",
        "s0_fake/day0/1.wav",
        "s0/tts/1.wav",
        "s0/XTTS/1.wav",
        "s0/cloned/1.wav",
        "s0/voiceClones/1.wav",
        "s0/synthetic/1.wav",
        "s0/ai-generated/1.wav",
        "s0/replay/1.wav",
        "s0/not_spoofed/1.wav",
        "s0/day0/fake_1.wav",
        "s0/real/spoof/1.wav",
        "ann/bark/1.wav ann/real/1.wav",
    ],
)
def test_doubtful_paths_are_refused(files):
    message = refusal("prepare-data folder", voices_with(*files.split()))
    assert f"voices/{files.split('/')[0]}" in message
    assert "<speaker>/spoof/" in message
    assert not Path("data").exists()
