"""What `fuse` shows: the branches' EERs and weights, the thresholds, and the comparison of rules."""

from typing import Any

from sasvkit.base.records import OperatingPoint
from sasvkit.fusion.comparison import Comparison
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.thresholds import STRICT
from sasvkit.report.promises import strict_notes, thresholds_text
from sasvkit.report.tables import LABELS, cell
from sasvkit.report.text_table import TextTable

COMPARED_KEYS = ("min_adcf", "act_adcf", "sasv_eer")
NO_SPOOF_DETECTION = "This system has no CM: it checks only the speaker, and spoofs are not detected."
POINT_HEADERS = ["Threshold", "Targets missed", "Non-targets accepted", "Spoofs accepted"]


def branch_table(fusion: Fusion) -> TextTable:
    weights: dict[str, float] = {}
    notes = []
    for task, ensemble in fusion.ensembles.items():
        weights |= ensemble.weights
        if ensemble.offset:
            notes.append(f"The {task.upper()} score is the weighted sum with an offset of {ensemble.offset:.4g}.")
    if 0 in weights.values():
        notes.append("A branch of weight 0 adds nothing on dev, and is not used.")
    rows = [[name, f"{eer:.2%}", f"{weights.get(name, 1):.4g}"] for name, eer in fusion.dev.eers.items()]
    return TextTable(f"Branches on {fusion.dev.name or 'dev'}", ["Branch", "Dev EER", "Weight"], rows, notes)


def _point_row(name: str, point: OperatingPoint) -> list[str]:
    spoof = "-" if point.spoof is None else f"{point.spoof:.2%}"
    return [name, thresholds_text(point), f"{point.miss:.2%}", f"{point.nontarget:.2%}", spoof]


def recalibration_table(before: OperatingPoint, after: OperatingPoint, folder: str) -> TextTable:
    rows = [_point_row("before", before), _point_row("after", after)]
    notes = ["The new thresholds are fitted on these very trials.", *strict_notes(after)]
    return TextTable(f"Error rates of strict on {folder}", ["Thresholds", *POINT_HEADERS], rows, notes)


def operating_point_table(fusion: Fusion) -> TextTable:
    rows = [_point_row(name, point) for name, point in sorted(fusion.operating_points.items(), reverse=True)]
    title = (
        f"Thresholds of {fusion.method} for the cost model {fusion.cost_model}, "
        f"with their error rates on {fusion.dev.name or 'dev'}"
    )
    headers = ["Operating point", *POINT_HEADERS]
    strict = fusion.operating_points[STRICT]
    notes = strict_notes(strict)
    if strict.cm_gate is not None:
        notes.append(
            f"For fused scores without their parts, strict's threshold is {strict.threshold:.4f}, with no gate."
        )
    if not fusion.checks_spoofs:
        notes.append(NO_SPOOF_DETECTION)
    return TextTable(title, headers, rows, notes)


def comparison_table(comparison: Comparison) -> TextTable:
    sets = comparison.rules[comparison.dev_choice]
    columns = [(name, key) for name in sets for key in COMPARED_KEYS]
    rows = []
    for method, results in comparison.rules.items():
        rows.append([method, *(cell(results[name], key) for name, key in columns)])
    notes = [f"Refused {method}: {reason}" for method, reason in comparison.refused.items()]
    notes.append(f"Dev chooses {comparison.dev_choice}.")
    headers = ["Rule", *(f"{name} {LABELS[key]}" for name, key in columns)]
    return TextTable(f"Fusion rules, cost model {comparison.costs.name}", headers, rows, notes)


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    rules = {}
    for method, results in comparison.rules.items():
        rules[method] = {name: measured.as_json() for name, measured in results.items()}
    return {
        "cost_model": comparison.costs.name,
        "rules": rules,
        "refused": comparison.refused,
        "dev_choice": comparison.dev_choice,
    }
