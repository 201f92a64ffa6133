"""What the benchmarks run: a backbone, two untrained branches on it, and generated audio."""

from pathlib import Path

import numpy as np
import torch

from sasvkit.base.config_file import load_config
from sasvkit.base.records import TrainedRecord
from sasvkit.experiment.folder import Experiment
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime
from sasvkit.training.storing import store_branch
from tools.bench.measure import SASVKIT, run_process
from tools.bench.stock import Stock


def random_backbone(folder: Path, layers: int) -> str:
    """transformers' default configuration has the shape of W2V-BERT 2.0."""
    from transformers import Wav2Vec2BertConfig, Wav2Vec2BertModel

    if not (folder / "model.safetensors").is_file():
        Wav2Vec2BertModel(Wav2Vec2BertConfig(num_hidden_layers=layers)).save_pretrained(folder)
    return str(folder)


def untrained_experiment(folder: Path, backbone: str) -> Experiment:
    """An experiment with the paper's ASV and CM branch, at their initial weights.

    They keep pauses, so that they hear the same windows as the peer, whatever speech detection makes of noise.
    """
    experiment = Experiment(folder)
    info = load_backbone(backbone, None, None, Runtime.choose("cpu")).info
    torch.manual_seed(0)
    for task in ("asv", "cm"):
        network = BranchNetwork(load_config(task, None, ["audio.keep_pauses=true"]), info)
        record = TrainedRecord(task=task, backbone=info, width=network.width)
        store_branch(experiment.branch_folder(task), network, record)
    return experiment


def clips(count: int, samples: int) -> list[np.ndarray]:
    """Noise that swells and fades. The same arguments give the same clips."""
    rng = np.random.default_rng(samples)
    loudness = 0.05 * (1.1 + np.sin(np.arange(samples) / 700))
    return [(loudness * rng.standard_normal(samples)).astype(np.float32) for _ in range(count)]


class Subject:
    """The system under test in `folder`, and the precisions in which it is compared on its device."""

    def __init__(self, folder: Path, backbone: str, device: str) -> None:
        self.folder = folder
        self.backbone = str(Path(backbone).resolve()) if Path(backbone).is_dir() else backbone
        self.runtime = Runtime.choose(device, compile="auto")
        self.on_gpu = self.runtime.on_gpu
        self.device = str(self.runtime.device)
        self.experiment = untrained_experiment(folder / "exp", self.backbone)
        self.stock_precisions = ("fp32", "bf16") if self.on_gpu else ("fp32",)
        self.baseline = f"stock {self.stock_precisions[-1]}"
        self.precisions = ("bf16", "fp32") if self.on_gpu else ("fp32", "bf16", "int8")

    def export_int8(self) -> None:
        if "int8" in self.precisions:
            run_process([*SASVKIT, "export"], self.folder)

    def stock(self, precision: str) -> Stock:
        return Stock(self.backbone, self.experiment.root, self.device, precision)
