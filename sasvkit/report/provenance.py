"""The tables that say what a report was made from: files, branches, settings and code."""

import json
from collections.abc import Mapping, Sequence

from sasvkit.base.config_file import flatten
from sasvkit.base.records import TrainingPart
from sasvkit.base.storage import file_digest
from sasvkit.branches.interface import Branch, Summary
from sasvkit.branches.trained import TrainedFiles
from sasvkit.report.results import Result, UsedFile
from sasvkit.report.text_table import TextTable
from sasvkit.report.versions import versions


def _file_table(files: Sequence[UsedFile]) -> TextTable:
    rows = [[role, str(path), file_digest(path) or "-"] for role, path in files]
    return TextTable("Files", ["Holds", "Path", "Start of its SHA-256"], rows)


def _model(summary: Summary) -> str:
    if summary.model:
        return summary.model.describe()
    if summary.backbone is None:
        return "-"
    revision = summary.backbone.revision
    return summary.backbone.source + (f", revision {revision[:12]}" if revision else "")


def _training_set(part: TrainingPart) -> str:
    facts = [f"{part.name}: {part.utterances} utterances", f"{part.spoofed} spoofed"]
    if part.speakers:  # a CM does not count them
        facts.append(f"{part.speakers} speakers")
    if part.weight != 1:
        facts.append(f"weight {part.weight:g}")
    return ", ".join(facts)


def _training_sets(summary: Summary) -> str:
    return "; ".join(map(_training_set, summary.data.parts or [summary.data])) if summary.data else "-"


def _branch_table(branches: Mapping[str, Branch]) -> TextTable:
    rows = [
        [name, branch.task, branch.digest, _model(branch.summary), _training_sets(branch.summary)]
        for name, branch in branches.items()
    ]
    return TextTable("Branches", ["Branch", "Task", "Digest", "Pretrained model", "Trained on"], rows)


def _setting_table(branches: Mapping[str, Branch]) -> TextTable:
    """A column for each trained branch, with the values as `--set` takes them."""
    settings = {
        name: dict(flatten(branch.config.identity()))
        for name, branch in branches.items()
        if isinstance(branch, TrainedFiles)
    }
    rows = []
    for key in dict.fromkeys(key for own in settings.values() for key in own):
        values = [own.get(key, "-") for own in settings.values()]
        rows.append([key, *(value if isinstance(value, str) else json.dumps(value) for value in values)])
    return TextTable("Settings", ["Key", *settings], rows)


def _fusion_table(results: Sequence[Result]) -> TextTable:
    rows = {}
    for result in results:
        if fusion := result.fusion:
            weights = {
                name: weight for ensemble in fusion.ensembles.values() for name, weight in ensemble.weights.items()
            }
            members = [f"{name} × {weights[name]:.3g}" if name in weights else name for name in fusion.branches]
            fitted_on = f"{fusion.dev.name or 'files'}, {sum(fusion.dev.trials)} trials" if fusion.dev.trials else "-"
            rows[result.system] = [
                result.system,
                fusion.method,
                ", ".join(members) or "-",
                fusion.cost_model,
                fitted_on,
            ]
    return TextTable("Fusion", ["System", "Rule", "Branches", "Cost model", "Fitted on"], list(rows.values()))


def provenance_tables(
    results: Sequence[Result], branches: Mapping[str, Branch], files: Sequence[UsedFile]
) -> list[TextTable]:
    note = "This is the code that made the report. Branches may have been trained with an earlier one."
    code = TextTable("Versions", ["Code", "Version"], [list(item) for item in versions().items()], [note])
    tables = [code, _file_table(files), _fusion_table(results), _branch_table(branches), _setting_table(branches)]
    return [table for table in tables if table.rows]
