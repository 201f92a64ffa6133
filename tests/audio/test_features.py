import os
import shutil
from pathlib import Path

import kaldi_native_io
import numpy as np
import pytest
import torch
from transformers import SeamlessM4TFeatureExtractor

from sasvkit.audio.read import read_file
from sasvkit.audio.windows import Windowing
from sasvkit.models.fbank import log_mel, long_log_mel, normalise
from sasvkit.models.front_end import batch_windows
from sasvkit.stages import extract_features
from tests.support import RATE, SHARED, lines, needs_shared, refusal, run, voice, write

CPU = torch.device("cpu")


def stock(samples):
    return SeamlessM4TFeatureExtractor()(samples, sampling_rate=RATE, return_tensors="np")["input_features"]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-3), (torch.float32, 1e-2)])
@pytest.mark.parametrize("real", [False, pytest.param(True, marks=needs_shared)])
def test_features_match_the_stock_extractor(dtype, tolerance, real):
    paths = sorted(SHARED.glob("minisasv/flac/development/*/*/*.flac"))[::40] if real else []
    for samples in [read_file(path).samples for path in paths] or [voice(1, 0, samples=64_600)]:
        ours = normalise(log_mel(torch.tensor(samples, dtype=dtype))[None]).reshape(1, -1, 160)
        np.testing.assert_allclose(ours, stock(samples), atol=tolerance)


def test_the_papers_window_has_201_frames_with_the_stock_values():
    windowing, samples = Windowing(64_600), voice(1, 0, samples=64_600)
    ours = batch_windows(windowing, [it.values for it in windowing.cover(samples)]).features(CPU).reshape(1, 201, 160)
    np.testing.assert_allclose(ours, stock(samples), atol=1e-2)


def test_a_short_clip_is_repeated_and_not_padded():
    frames = log_mel(torch.tensor(samples := voice(1, 0, samples=5000)))
    expected = normalise(frames.repeat(20, 1)[None, :402])
    np.testing.assert_allclose(batch_windows(Windowing(64_600), [samples]).features(CPU), expected, atol=1e-3)


def test_windows_cover_the_recording_and_the_last_is_flush_with_its_end():
    frames = np.arange(1000.0)[:, None].repeat(80, 1)
    assert [cut.values[0, 0] for cut in Windowing(64_600).cover(frames)] == [0, 402, 598]
    assert [cut.values[0, 0] for cut in Windowing(64_600, first_only=True).cover(frames)] == [0]


def test_long_recordings_give_the_same_frames_in_blocks():
    samples = torch.tensor(voice(1, 0, samples=50_001))
    np.testing.assert_allclose(long_log_mel(samples.numpy(), 64), log_mel(samples), atol=1e-4)


def test_sharded_features_are_a_kaldi_archive_of_raw_frames(prepared, monkeypatch):
    monkeypatch.setattr(extract_features, "UTTERANCES_AN_ARK", 5)
    run("extract data/dev --job 2 --nj 2")
    assert not Path("data/dev/feats.scp").exists()
    run("extract data/dev --job 1 --nj 2")
    audio = dict(map(str.split, lines("data/dev/wav.scp")))
    with kaldi_native_io.SequentialFloatMatrixReader("scp:data/dev/feats.scp") as reader:
        for key, frames in reader:
            np.testing.assert_allclose(frames, log_mel(torch.tensor(read_file(audio.pop(key)).samples)), atol=1e-4)
    assert not audio


def test_a_truncated_cache_is_made_again(prepared):
    run("extract data/dev")
    whole = Path("data/dev/feats.ark").read_bytes()
    os.truncate("data/dev/feats.ark", 5000)
    run("extract data/dev")
    assert Path("data/dev/feats.ark").read_bytes() == whole


def test_extract_checks_free_space_and_keeps_other_tools_features(prepared, monkeypatch):
    write("data/eval/feats.scp", "a theirs.ark:3")
    assert "move it away" in refusal("extract data/eval")
    monkeypatch.setattr(shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=100))
    assert "GB free" in refusal("extract data/dev")
