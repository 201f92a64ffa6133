"""What the benchmarks run: a backbone, two untrained branches on it, and generated audio."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from sasvkit.base.config_file import dump_config, load_config
from sasvkit.base.storage import write_arrays, write_text
from sasvkit.experiment.folder import Experiment
from sasvkit.models.loading import load_backbone
from sasvkit.models.network import BranchNetwork
from sasvkit.models.runtime import Runtime


def random_backbone(folder: Path, layers: int) -> str:
    """transformers' default configuration has W2V-BERT 2.0's shape."""
    from transformers import Wav2Vec2BertConfig, Wav2Vec2BertModel

    if not (folder / "model.safetensors").is_file():
        Wav2Vec2BertModel(Wav2Vec2BertConfig(num_hidden_layers=layers)).save_pretrained(folder)
    return str(folder)


def untrained_experiment(folder: Path, backbone: str) -> Experiment:
    experiment, info = Experiment(folder), load_backbone(backbone, None, None, Runtime.choose("cpu")).info
    torch.manual_seed(0)
    for task in ("asv", "cm"):
        config, slot = load_config(task), experiment.slot(task)
        branch = BranchNetwork(config, info)
        write_text(slot.config_path, dump_config(config))
        weights = {name: tensor.numpy() for name, tensor in branch.state_dict().items()}
        write_arrays(slot.weights_path, weights, {"task": task, "backbone": asdict(info), "width": branch.width})
    return experiment


def clips(count: int, samples: int) -> list[np.ndarray]:
    rng, swell = np.random.default_rng(samples), 1.1 + np.sin(np.arange(samples) / 700)
    return [(0.05 * swell * rng.standard_normal(samples)).astype(np.float32) for _ in range(count)]
