"""Made-up embeddings whose telephone move is known, and a toy speaker model on real speech."""

import shutil

import numpy as np
import pytest
import soxr

import sasvkit
from sasvkit.audio.bandwidth import is_telephone_band
from sasvkit.audio.read import read_file
from sasvkit.audio.transmission import through_line
from sasvkit.scoring.pooling import unit
from sasvkit.scoring.telephone import TelephoneCopies, fit_telephone, telephone_score
from tests.support import RATE, SHARED, needs_shared, real_clips, run, write

SIZE = 64
COMMON, MOVE, *LINE_MOVES = 0.7 * np.random.default_rng(0).standard_normal((5, SIZE))
TOY_MODEL = (
    "import numpy as np",
    "def embed(samples):",
    "    frames = samples[: len(samples) // 128 * 128].reshape(-1, 128) * np.hanning(128)",
    "    levels = np.log(np.mean(np.abs(np.fft.rfft(frames)) ** 2, axis=0) + 1e-7)",
    "    return levels - levels.mean()",
)


def embeddings(voices, rng, lines=None):
    vectors = COMMON + voices + 0.7 * rng.standard_normal(voices.shape)
    return unit(vectors if lines is None else vectors + 1.5 * MOVE + 0.5 * np.array(LINE_MOVES)[lines])


def test_one_threshold_keeps_its_rate_on_calls_of_new_speakers():
    rng = np.random.default_rng(1)
    voices, lines = rng.standard_normal((150, SIZE)), np.arange(150) % 3
    wideband = embeddings(voices, rng)
    copies = TelephoneCopies(wideband, embeddings(voices, rng, lines), np.arange(150), lines)
    fit = fit_telephone(copies, lambda first, second: np.vecdot(wideband[first], wideband[second]))

    claimed, others = rng.standard_normal((2, 2000, SIZE))
    one_line = np.zeros(2000, int)
    threshold = np.quantile(np.vecdot(embeddings(claimed, rng), embeddings(others, rng)), 0.98)
    impostors, targets = embeddings(others, rng, one_line), embeddings(claimed, rng, one_line)

    def accepted(enrolments, tests):
        return np.mean([telephone_score(fit, *pair) > threshold for pair in zip(enrolments, tests)])

    by_microphone, by_telephone = embeddings(claimed, rng), embeddings(claimed, rng, one_line)
    assert np.mean(np.vecdot(by_telephone, impostors) > threshold) > 0.5
    assert np.mean(np.vecdot(by_microphone, targets) > threshold) < 0.93
    for enrolments in (by_microphone, by_telephone):
        assert 0.005 < accepted(enrolments, impostors) < 0.04
        assert accepted(enrolments, targets) > 0.97


@needs_shared
def test_a_call_is_known_by_its_spectrum():
    for clip in real_clips("a00")[:10]:
        assert not is_telephone_band(clip)
        assert is_telephone_band(soxr.resample(soxr.resample(clip, RATE, 8000), 8000, RATE))
        assert is_telephone_band(np.tile(through_line(clip, (300, 3400), "GSM610"), 30))


@needs_shared
def test_callers_do_not_pass_for_each_other_and_a_pack_knows_it_too():
    run("prepare-data spoofceleb", SHARED / "minisasv")
    shutil.rmtree("data/train")
    run(f"import-branch --branch asv --set audio.keep_pauses=true --model {write('toy.py', *TOY_MODEL)}:embed")
    run("score data/dev")
    run("fuse --branch asv")
    run("pack pack")
    speakers = sorted((SHARED / "minisasv/flac/development/a00").iterdir())
    clips = [read_file(min(folder.rglob("*.flac"))).samples for folder in speakers]
    first, *others = (through_line(clip, (300, 3400), "ULAW") for clip in clips)

    system = sasvkit.load("pack", allow_code=True)
    plain_cosines = system.embed(others, RATE) @ system.embed(first, RATE)
    decisions = system.verify(others, first, sample_rate=RATE)
    assert np.mean(plain_cosines > decisions[0].threshold) > 0.5
    assert sum(decision.accepted for decision in decisions) <= 1

    wideband = system.verify(clips[1], clips[0], sample_rate=RATE)
    assert wideband.asv == pytest.approx(np.vecdot(*system.embed(clips[:2], RATE)), abs=1e-5)
