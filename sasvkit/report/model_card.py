"""The README of a packed system."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sasvkit.base.errors import SasvkitError
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.fusion.fitted import Fusion, operating_point_table
from sasvkit.report.tables import summary_tables
from sasvkit.report.text_table import TextTable
from sasvkit.stages.evaluate import from_experiment

INTRODUCTION = """---
library_name: sasvkit
tags: [speaker-verification, anti-spoofing]
---

# Spoofing-aware speaker verification

A system trained with sasvkit. It holds prompts, heads, the fusion rule and thresholds; the frozen backbone is fetched
on first use. Give this folder's path, or its Hugging Face id, as `SYSTEM`:

```bash
sasvkit verify --exp SYSTEM --enroll enrolment.wav test.wav
```

The thresholds hold for audio like the dev set's. Other microphones, languages and attacks give other error rates.
"""


def _row(branch: StoredBranch) -> list[str]:
    backbone, data, counts = (branch.record[key] for key in ("backbone", "data", "parameters"))
    name = "none"
    if backbone:
        source = Path(backbone["source"])
        name = f"{source.name if source.is_absolute() else source}, revision {backbone['revision'] or 'unknown'}"
    speakers = f", {data['speakers']:,} speakers" if data["speakers"] else ""
    trained = f"{data['name']}: {data['utterances']:,} utterances ({data['spoofed']:,} spoofed){speakers}"
    layers = str(max(len(branch.marks) - 1, 0))
    return [branch.name, branch.task, name, layers, f"{counts['prompts'] + counts['head']:,}", trained]


def model_card(experiment: Experiment, branches: Sequence[StoredBranch], fusion: Fusion) -> str:
    headers = ["Branch", "Task", "Backbone", "Layers", "Parameters", "Training data"]
    grids = [TextTable("Branches", headers, [_row(branch) for branch in branches]), operating_point_table(fusion)]
    with suppress(SasvkitError):  # a system that is itself a pack has no scores
        if results := [result for result in from_experiment(experiment, None, fusion.costs) if result.fusion]:
            for result in results:
                result.measure(fusion.costs, ["adcf", "eer"])
            grids += summary_tables(results, [])
    return "\n".join([INTRODUCTION, *(grid.markdown() for grid in grids)])
