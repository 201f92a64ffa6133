"""x-vector and audio-classification models in the format of transformers."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.hub import WEIGHT_FILES, fetch, fetch_weights
from sasvkit.base.records import ImportRequest, Task
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.base import CM_WINDOW, RATE, Inspection, PretrainedBranch
from sasvkit.branches.pretrained.sources import TRANSFORMERS_CONFIG, ModelSource
from sasvkit.branches.pretrained.windowed import WindowModel

EXTRACTOR_CONFIGS = ("preprocessor_config.json", "processor_config.json")  # either holds the feature extractor
SPEAKER_WINDOW = 30 * RATE  # attention needs memory with the square of the length
SHORTEST = RATE // 2  # an x-vector's convolutions need a third of a second
GENUINE_LABELS = {"bonafide", "real", "human", "genuine", "authentic", "humanvoice", "realaudio", "realvoice"}
SPOOF_LABELS = {"spoof", "spoofed", "fake", "deepfake", "synthetic", "ai", "aivoice", "fakeaudio", "fakevoice"}


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except ValueError, TypeError:
        raise SasvkitError(f"{path} is damaged; download the model again.") from None


def _task(name: str, config: dict[str, Any]) -> Task:
    [architecture, *_] = config.get("architectures") or ["model without a head"]
    if architecture.endswith("ForXVector"):
        return "asv"
    if architecture.endswith(("ForSequenceClassification", "ForAudioClassification")):
        return "cm"
    raise SasvkitError(
        f"{name} is a {architecture}, which gives neither speaker embeddings nor classes of audio. Use an x-vector or "
        "audio-classification model, or train a branch on it with --set model.backbone=..."
    )


def genuine_class(name: str, labels: Sequence[str], given: str | None) -> int:
    """The class that the user has named by its label or number, or else the one that the labels leave no doubt of."""
    listing = first_few((f"{number}: {label}" for number, label in enumerate(labels)), shown=6)
    if len(labels) < 2:
        raise SasvkitError(f"{name} has only one output; wrap it in a function (module:function) that gives a logit.")
    if given is not None:
        named = [number for number, label in enumerate(labels) if label.lower() == given.lower()]
        if len(named) == 1:
            return named[0]
        if given.isdecimal() and int(given) < len(labels):
            return int(given)
        raise SasvkitError(f"{name} has no class '{given}'; give --genuine-label one of these ({listing}).")
    words = [re.sub(r"[^a-z]", "", label.lower()) for label in labels]
    genuine = [number for number, word in enumerate(words) if word in GENUINE_LABELS]
    if len(genuine) != 1 or not SPOOF_LABELS.intersection(words):
        raise SasvkitError(
            f"the labels of {name} ({listing}) do not say which class is genuine speech; name it with --genuine-label."
        )
    return genuine[0]


def _labels(config: dict[str, Any]) -> list[str]:
    """transformers leaves its two default labels out of the file."""
    labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    return [str(labels[number]) for number in sorted(labels, key=int)]


def _model_files(source: ModelSource) -> list[str]:
    assert source.path is not None
    if source.repository:
        fetch(source.repository, source.revision, EXTRACTOR_CONFIGS, EXTRACTOR_CONFIGS[:1])
    extractor = [name for name in EXTRACTOR_CONFIGS if (source.path / name).is_file()]
    if not extractor:
        raise SasvkitError(f"{source.name} has no {EXTRACTOR_CONFIGS[0]}; save its feature extractor there too.")
    weights = [path.name for path in fetch_weights(source.repository or str(source.path), source.revision)]
    indexes = [name for name in WEIGHT_FILES if name.endswith(".json") and (source.path / name).is_file()]
    return [TRANSFORMERS_CONFIG, *extractor, *weights, *(indexes if weights[0] not in WEIGHT_FILES else [])]


class TransformersBranch(PretrainedBranch):
    KIND = "transformers"
    RUNS_IN_TORCH = True

    @classmethod
    def takes(cls, source: ModelSource) -> bool:
        return source.path is not None and source.path.is_dir()

    @classmethod
    def inspect(cls, source: ModelSource, request: ImportRequest, task: Task | None) -> Inspection:
        assert source.path is not None
        config = _read_config(source.path / TRANSFORMERS_CONFIG)
        if _task(source.name, config) == "asv":
            return Inspection("asv", SPEAKER_WINDOW, source.path, _model_files(source))
        genuine = genuine_class(source.name, _labels(config), request.genuine_label) if task in (None, "cm") else None
        return Inspection("cm", CM_WINDOW, source.path, _model_files(source), genuine_class=genuine)

    def load_model(self, options: ModelOptions) -> WindowModel:
        from sasvkit.branches.pretrained.torch_model import TorchModel
        from sasvkit.models.published_transformers import PublishedTransformer

        module = PublishedTransformer(self.model_folder, self.record.source, self.record.genuine_class)
        return TorchModel(module, options.device, SHORTEST)
