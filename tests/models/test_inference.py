import numpy as np
import pytest
import torch

from sasvkit.base.errors import SasvkitError
from sasvkit.models import inference
from sasvkit.models.fbank import log_mel, normalise
from sasvkit.models.inference import NetworkRunner
from sasvkit.models.runtime import CPU, Runtime
from tests.models.support import build, layer_outputs
from tests.support import voice

WINDOW = "audio.window=7920"  # exactly 48 frames


@torch.no_grad()
def test_networks_run_together_give_what_each_gives_on_one_window(backbone, monkeypatch):
    monkeypatch.setattr(inference, "CPU_BATCH_SAMPLES", 16_000)  # batches of two, which straddle the recordings
    asv, encoder = build(backbone, WINDOW, "model.shared_layers=1")
    cm, _ = build(backbone, WINDOW, task="cm")
    long, short = voice(1, 0, samples=20_000), voice(2, 0, samples=7920)
    found = NetworkRunner({"asv": asv, "cm": cm}, encoder, CPU)([long, short])

    bounds = [[0, 7920], [7680, 15_600], [12_000, 19_920]]
    windows = [*(long[start:end] for start, end in bounds), short]
    assert found["cm"].counts.tolist() == [3, 1]
    assert found["cm"].bounds.tolist() == [*bounds, [0, 7920]]
    assert not found["asv"].scores.any()
    for number, window in enumerate(windows):
        features = normalise(log_mel(torch.tensor(window))[None])
        [embedding], _ = asv(layer_outputs(asv, encoder, features))
        _, [[bona_fide, spoof]] = cm(layer_outputs(cm, encoder, features))
        np.testing.assert_allclose(found["asv"].embeddings[number], embedding / embedding.norm(), atol=1e-4)
        np.testing.assert_allclose(found["cm"].scores[number], bona_fide - spoof, atol=1e-4)


def test_bf16_stays_close_and_returns_fp32(backbone):
    clips = [voice(speaker, 0) for speaker in range(3)]
    results = []
    for runtime in (CPU, Runtime.choose("cpu", "bf16")):
        network, encoder = build(backbone, WINDOW, task="cm", runtime=runtime)
        results.append(NetworkRunner({"cm": network}, encoder, runtime)(clips)["cm"])
    exact, reduced = results
    assert reduced.scores.dtype == reduced.embeddings.dtype == np.float32
    assert 0 < np.abs(exact.scores - reduced.scores).max() < 0.02


@pytest.mark.parametrize(
    ("device", "precision", "message"),
    [("tpu", "auto", "unknown device"), ("cuda:99", "auto", "torch sees")],
)
def test_impossible_runtimes_are_explained(device, precision, message):
    with pytest.raises(SasvkitError, match=message):
        Runtime.choose(device, precision)
