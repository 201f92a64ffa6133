from pathlib import Path

import numpy as np
import torch

from sasvkit.audio.read import read_audio
from sasvkit.audio.windows import Windowing
from sasvkit.base.parallel import WHOLE
from sasvkit.kaldi.datadir import DataDir
from sasvkit.models.front_end import batch_windows
from sasvkit.models.loading import load_backbone
from sasvkit.models.runtime import CPU
from sasvkit.training.layer_cache import LayerCache
from tests.models.support import stock_outputs
from tests.support import ROOT


def test_an_entry_holds_the_stock_layers_of_its_utterance(prepared, backbone):
    data, windowing = DataDir.read(Path("data/dev")), Windowing(16_000)  # every clip fits one window
    cache = LayerCache(Path("cache"), load_backbone(str(backbone), None, None, CPU), windowing, CPU)
    paths, unusable = cache.fill(data, np.array([2, 7, 16]), WHOLE)
    assert list(paths) == [2, 7, 16] and not unusable
    for row, path in paths.items():
        features = batch_windows(windowing, [read_audio(data[row]).samples]).features(CPU.device)
        expected = torch.cat(stock_outputs(backbone, None, features, shared_layers=3))
        entry = np.load(path)
        assert entry.dtype == np.float16 and entry.nbytes == cache.entry_bytes
        np.testing.assert_allclose(entry, expected, atol=5e-3)


def test_a_cache_from_format_1_is_found_again():
    backbone = load_backbone(str(ROOT / "tests/stored/1/backbone"), None, None, CPU)
    assert LayerCache(Path("cache"), backbone, Windowing(8000), CPU).folder.name == "ce29910d8587646ea865d6a3"
