"""The README of a packed system."""

from collections.abc import Sequence
from pathlib import Path

from sasvkit.base.records import TrainingData, TrainingPart
from sasvkit.branches.interface import Branch, Summary
from sasvkit.fusion.fitted import Fusion
from sasvkit.report.decisions import NO_CM
from sasvkit.report.fusion_tables import operating_point_table
from sasvkit.report.text_table import TextTable

INTRODUCTION = """---
library_name: sasvkit
tags: [speaker-verification, anti-spoofing]
---

# Spoofing-aware speaker verification

A system made with sasvkit. It holds its branches, the fusion rule and the thresholds; a frozen backbone is fetched
on first use. If it has a folder `onnx`, `--precision int8` runs it without that download and without torch.
Give this folder's path, or its Hugging Face id, as `SYSTEM`:

```bash
sasvkit verify --exp SYSTEM --enroll enrolment.wav test.wav
```

The thresholds hold for audio like the dev set's. Other microphones, languages and attacks give other error rates.
A model that was pretrained elsewhere stays under its own licence.
"""
HEADERS = ["Branch", "Task", "Backbone or model", "Layers", "Parameters", "Training data"]


def _without_folder(source: str) -> str:
    """A local path is nobody else's business."""
    return Path(source).name if Path(source).is_absolute() else source


def _model(summary: Summary) -> str:
    if summary.model:
        return summary.model.describe(_without_folder(summary.model.source))
    if summary.backbone:
        return f"{_without_folder(summary.backbone.source)}, revision {summary.backbone.revision or 'unknown'}"
    return "none"


def _training_set(part: TrainingPart) -> str:
    speakers = f", {part.speakers:,} speakers" if part.speakers else ""
    weight = f", weight {part.weight:g}" if part.weight != 1 else ""
    return f"{part.name}: {part.utterances:,} utterances ({part.spoofed:,} spoofed){speakers}{weight}"


def _training_data(data: TrainingData | None) -> str:
    if data is None:
        return "-"
    descriptions = [_training_set(part) for part in data.parts or [data]]
    if data.parts or len(data.dev) > 1:
        descriptions.append(f"validated on {', '.join(data.dev)}")
    return "; ".join(descriptions)


def _row(branch: Branch) -> list[str]:
    summary = branch.summary
    layers = summary.backbone.depth if summary.backbone else 0
    parameters = f"{summary.parameters.stored:,}" if summary.parameters else "-"
    return [
        branch.name,
        branch.task,
        _model(summary),
        str(layers),
        parameters,
        _training_data(summary.data),
    ]


def model_card(branches: Sequence[Branch], fusion: Fusion, results: Sequence[TextTable]) -> str:
    tables = [TextTable("Branches", HEADERS, [_row(branch) for branch in branches]), operating_point_table(fusion)]
    warnings = [] if fusion.checks_spoofs else [f"{NO_CM}\n"]
    return "\n".join([INTRODUCTION, *warnings, *(table.markdown() for table in [*tables, *results])])
