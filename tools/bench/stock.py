"""USE as one would write it on stock transformers: the peer of the benchmarks. It reads sasvkit's stored weights.

`python -m tools.bench.stock BACKBONE EXPERIMENT AUDIO...` prints the CM score of each window.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor, nn
from transformers import SeamlessM4TFeatureExtractor, Wav2Vec2BertModel

from sasvkit.audio.frames import FRAME_SHIFT
from sasvkit.branches.networks import load_network
from sasvkit.experiment.folder import Experiment
from sasvkit.models.layer_fusion import CrossLayerAttention
from sasvkit.models.network import BranchNetwork

WINDOW = 64_600
WINDOW_FRAMES = 402


def stock_attention(ours: CrossLayerAttention, width: int) -> nn.MultiheadAttention:
    attention = nn.MultiheadAttention(width, ours.heads, batch_first=True)
    weights = {
        "in_proj_weight": torch.cat([ours.query_key.weight, ours.value.weight]),
        "in_proj_bias": torch.cat([ours.query_key.bias, ours.value.bias]),
        "out_proj.weight": ours.out.weight,
        "out_proj.bias": ours.out.bias,
    }
    attention.load_state_dict(weights)
    return attention


class StockBranch(nn.Module):
    def __init__(self, ours: BranchNetwork) -> None:
        super().__init__()
        self.prompts = ours.prompts
        self.head = ours.head
        self.classifier = ours.classifier
        for compression in (self.head.keys[0], self.head.values[0]):
            compression.__class__ = nn.Linear  # the peer does not get sasvkit's faster kernel
        if self.classifier is None:
            self.layer_logits = ours.fusion.logits
        else:
            self.attention = stock_attention(ours.fusion, ours.width)

    def _fuse_layers(self, stack: Tensor) -> list[Tensor]:
        """(B, T, N, D) → streams (B, T, D), by Eq. 7 for ASV and Eq. 9 for the CM."""
        if self.classifier is None:
            return [(stack * weights[:, None]).sum(2) for weights in self.layer_logits.softmax(0).T]
        frames = stack.flatten(0, 1)
        attended, _ = self.attention(frames, frames, frames, need_weights=False)
        return [attended.mean(1).unflatten(0, stack.shape[:2])]

    def forward(self, backbone: Wav2Vec2BertModel, features: Tensor) -> tuple[Tensor, Tensor | None]:
        rows, _ = backbone.feature_projection(features)
        outputs = []
        for layer, prompts in zip(backbone.encoder.layers, self.prompts()):
            prompted = torch.cat([prompts.expand(len(rows), -1, -1), rows], dim=1)
            rows = layer(prompted)[:, len(prompts) :]
            outputs.append(rows)
        streams = self._fuse_layers(torch.stack(outputs, dim=2))
        embeddings = self.head.embed(self.head.pool(streams))
        return embeddings, None if self.classifier is None else self.classifier(embeddings)


def cut_windows(clip: np.ndarray) -> list[np.ndarray]:
    """The same windows as sasvkit's."""
    last = max(len(clip) - WINDOW, 0) // FRAME_SHIFT * FRAME_SHIFT
    starts = [*range(0, last, WINDOW_FRAMES * FRAME_SHIFT), last]
    return [np.resize(clip[start:], WINDOW) for start in starts]


class Stock:
    def __init__(self, backbone: str, experiment: Path, device: str, precision: str) -> None:
        self.device = torch.device(device)
        self.batch_size = 4 if self.device.type == "cpu" else 64
        self.autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bf16")
        self.extractor = SeamlessM4TFeatureExtractor()
        self.backbone = Wav2Vec2BertModel.from_pretrained(backbone).requires_grad_(False).to(device).eval()
        self.branches = {}
        for branch in Experiment(experiment).branches(["asv", "cm"]):
            self.branches[branch.name] = StockBranch(load_network(branch)).to(device).eval()

    def features(self, clips: list[np.ndarray]) -> Tensor:
        return self.extractor(clips, sampling_rate=16_000, return_tensors="pt")["input_features"].to(self.device)

    @torch.no_grad()
    def score(self, clips: list[np.ndarray]) -> np.ndarray:
        """A row for each window: the unit ASV embedding, then the CM score."""
        windows = [window for clip in clips for window in cut_windows(clip)]
        results = []
        for start in range(0, len(windows), self.batch_size):
            features = self.features(windows[start : start + self.batch_size])
            with self.autocast:
                embeddings, _ = self.branches["asv"](self.backbone, features)
                _, logits = self.branches["cm"](self.backbone, features)
            results.append(torch.column_stack([nn.functional.normalize(embeddings), logits[:, 0] - logits[:, 1]]))
        return torch.cat(results).float().cpu().numpy()


def main() -> None:
    backbone, experiment, *files = sys.argv[1:]
    device, precision = ("cuda", "bf16") if torch.cuda.is_available() else ("cpu", "fp32")
    system = Stock(backbone, Path(experiment), device, precision)
    clips = [soundfile.read(file, dtype="float32")[0] for file in files]
    print(system.score(clips)[:, -1])


if __name__ == "__main__":
    main()
