"""Ordinary stereo is mixed, and channels with different speech are refused until one is chosen."""

from itertools import pairwise

import numpy as np
import pytest
import soundfile
from scipy import signal

from sasvkit.audio.read import from_array, read_file
from sasvkit.base.errors import AudioError, SasvkitError
from tests.audio.recordings import call, in_turn, speech
from tests.support import RATE, SHARED, attempt, needs_shared, run, save, write


def noisy(samples, seed):
    return samples + 0.003 * np.random.default_rng(seed).standard_normal(len(samples))


def delayed(samples, seconds):
    return np.pad(samples, (round(seconds * RATE), 0))[: len(samples)]


def in_a_room(samples, seed):
    response = np.random.default_rng(seed).standard_normal(6400) * np.logspace(0, -3, 6400)
    response[0] = 1.4 * np.linalg.norm(response)
    return signal.oaconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


ORDINARY = {
    "equal": lambda talk: [talk, talk],
    "gain": lambda talk: [talk, 0.05 * talk],
    "delay": lambda talk: [talk, delayed(talk, 0.1)],
    "room": lambda talk: [in_a_room(talk, 1), in_a_room(talk, 2)],
    "noise": lambda talk: [noisy(talk, 1), noisy(talk, 2)],
    "dead channel": lambda talk: [0 * talk, talk],
    "hissing channel": lambda talk: [talk, noisy(0 * talk, 1)],
    "four microphones": lambda talk: [noisy(in_a_room(talk, seed), seed) for seed in range(4)],
}
CALLS = {
    "in turn": lambda agent, caller: [agent, caller],
    "at once": lambda agent, caller: [agent, np.roll(caller, len(caller) // 2)],
    "crosstalk": lambda agent, caller: [agent + 0.2 * caller, caller + 0.2 * agent],
    "echo": lambda agent, caller: [agent + 0.1 * delayed(caller, 0.15), caller + 0.1 * delayed(agent, 0.15)],
    "noise": lambda agent, caller: [noisy(agent, 1), noisy(caller, 2)],
    "quiet caller": lambda agent, caller: [agent, 0.03 * caller],
    "mix beside the agent": lambda agent, caller: [agent + caller, agent],
    "four channels": lambda agent, caller: [agent, agent, 0 * agent, caller],
}


@pytest.fixture(scope="module", params=["generated", pytest.param("real", marks=needs_shared)])
def talks(request):
    """Three seconds from each of eight speakers."""
    if request.param == "generated":
        return [speech(seed, 3) for seed in range(8)]
    speakers = sorted(SHARED.glob("minisasv/flac/development/a00/*"))[:8]
    clips = [soundfile.read(min(speaker.glob("*.flac")))[0] for speaker in speakers]
    return [0.05 * clip / clip.std() for clip in clips]


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_stereo_is_mixed(kind, talks):
    for talk in talks:
        channels = np.array(ORDINARY[kind](talk))
        np.testing.assert_allclose(from_array(channels, RATE, "x").samples, channels.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize("kind", CALLS)
def test_a_call_is_refused(kind, talks):
    for first, second in pairwise(talks):
        channels = np.array(CALLS[kind](*in_turn(first, second).T))
        with pytest.raises(AudioError, match=r"^x has different speech .*--channel N .*channel=N"):
            from_array(channels, RATE, "x")


def test_one_short_turn_in_a_long_call_is_noticed():
    sides = in_turn(np.tile(speech(1, 5), 12), speech(2, 1))
    with pytest.raises(AudioError, match="different speech on channels 1 and 2"):
        read_file(save("call.flac", signal.resample_poly(sides, 1, 2), 8000))


def test_channels_count_from_one():
    sides = call()
    path = save("call.wav", sides, subtype="FLOAT")
    for channel in (1, 2):
        np.testing.assert_array_equal(read_file(path, channel).samples, sides[:, channel - 1])
        np.testing.assert_array_equal(from_array(sides.T, RATE, "x", channel).samples, sides[:, channel - 1])
    with pytest.raises(AudioError, match="has no channel 3"):
        read_file(path, 3)
    with pytest.raises(SasvkitError, match="count from 1"):
        read_file(path, 0)


def test_a_mono_file_is_used_whichever_channel_is_chosen():
    np.testing.assert_array_equal(from_array(speech(1), RATE, "x", channel=2).samples, speech(1))


def test_validate_data_takes_a_channel():
    write("calls/wav.scp", f"a {save('call.wav', call())}")
    write("calls/utt2spk", "a ann")
    refused = attempt("validate-data calls --decode")
    assert refused.code == 2 and "--channel" in refused.err
    assert "no faults" in run("validate-data calls --decode --channel 2").out
