"""USE as one would write it on stock transformers: the peer of the benchmarks. It reads sasvkit's stored weights.

As a program: stock.py BACKBONE EXPERIMENT AUDIO..., which prints each file's CM score.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import torch
from torch import Tensor, nn
from transformers import SeamlessM4TFeatureExtractor, Wav2Vec2BertModel

from sasvkit.branches.trained_loading import load_branch
from sasvkit.experiment.folder import Experiment
from sasvkit.models.network import BranchNetwork

WINDOW = 64_600


class StockBranch(nn.Module):
    def __init__(self, ours: BranchNetwork) -> None:
        super().__init__()
        self.prompts, self.head, self.classifier = ours.prompts, ours.head, ours.classifier
        self.head.keys[0].__class__ = self.head.values[0].__class__ = nn.Linear
        if self.classifier is None:
            self.layer_logits = ours.fusion.logits
            return
        fusion = ours.fusion
        self.attention = nn.MultiheadAttention(ours.width, fusion.heads, batch_first=True)
        self.attention.load_state_dict(
            {
                f"in_proj_{n}": torch.cat([getattr(fusion.query_key, n), getattr(fusion.value, n)])
                for n in ("weight", "bias")
            }
            | {f"out_proj.{name}": value for name, value in fusion.out.state_dict().items()}
        )

    def forward(self, backbone: Wav2Vec2BertModel, features: Tensor) -> tuple[Tensor, Tensor | None]:
        rows, outputs = backbone.feature_projection(features)[0], []
        for layer, prompts in zip(backbone.encoder.layers, self.prompts()):
            rows = layer(torch.cat([prompts.expand(len(rows), -1, -1), rows], dim=1))[:, len(prompts) :]
            outputs.append(rows)
        stack = torch.stack(outputs, dim=2)
        if self.classifier is None:
            streams = [(stack * weights[:, None]).sum(2) for weights in self.layer_logits.softmax(0).T]
        else:
            frames = stack.flatten(0, 1)
            streams = [self.attention(frames, frames, frames, need_weights=False)[0].mean(1).view(rows.shape)]
        embedding = self.head.embed(self.head.pool(streams))
        return embedding, None if self.classifier is None else self.classifier(embedding)


class Stock:
    def __init__(self, backbone: str, experiment: Path, device: str = "cpu", precision: str = "fp32") -> None:
        self.device, self.extractor = torch.device(device), SeamlessM4TFeatureExtractor()
        self.autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=precision == "bf16")
        self.backbone = Wav2Vec2BertModel.from_pretrained(backbone).requires_grad_(False).to(device).eval()
        stored = Experiment(experiment).branches(["asv", "cm"])
        self.branches = {it.name: StockBranch(load_branch(it)).to(device).eval() for it in stored}

    def features(self, clips: list[np.ndarray]) -> Tensor:
        return self.extractor(clips, sampling_rate=16_000, return_tensors="pt")["input_features"].to(self.device)

    @torch.no_grad()
    def score(self, clips: list[np.ndarray], batch_size: int) -> np.ndarray:
        """Each window's unit ASV embedding and CM score. It hears the same windows as sasvkit."""
        windows, results = [], []
        for clip in clips:
            last = max(len(clip) - WINDOW, 0) // 160 * 160
            windows += [np.resize(clip[start:], WINDOW) for start in [*range(0, last, 402 * 160), last]]
        for start in range(0, len(windows), batch_size):
            features = self.features(windows[start : start + batch_size])
            with self.autocast:
                (embedding, _), (_, logits) = (branch(self.backbone, features) for branch in self.branches.values())
            results.append(torch.column_stack([nn.functional.normalize(embedding), logits[:, 0] - logits[:, 1]]))
        return torch.cat(results).float().cpu().numpy()


if __name__ == "__main__":
    on_gpu = torch.cuda.is_available()
    system = Stock(sys.argv[1], Path(sys.argv[2]), *(("cuda", "bf16") if on_gpu else ()))
    print(system.score([soundfile.read(path, dtype="float32")[0] for path in sys.argv[3:]], 64 if on_gpu else 4)[:, -1])
