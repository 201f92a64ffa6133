"""Results as tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from sasvkit.base.storage import Record
from sasvkit.metrics.measure import EER_CLASSES, METRICS
from sasvkit.report.text_table import TextTable

if TYPE_CHECKING:
    from sasvkit.stages.evaluate import Result

LABELS = {
    "min_adcf": "min a-DCF",
    "act_adcf": "act a-DCF",
    "sasv_eer": "SASV-EER",
    "sv_eer": "SV-EER",
    "spf_eer": "SPF-EER",
    "cm_eer": "CM-EER",
    "min_tdcf": "min t-DCF",
    "teer": "t-EER",
    "min_dcf": "minDCF",
    "act_dcf": "actDCF",
    "cllr": "Cllr",
}
MAIN = (*METRICS["adcf"], *METRICS["eer"])
ORIGINS = {
    "Bayes": "the Bayes threshold, for log-likelihood ratios",
    "dev": "dev's best threshold",
    "given": "--threshold",
}


def number(value: float | None, key: str) -> str:
    return "-" if value is None else f"{value:.2%}" if key.endswith("eer") else f"{value:.4f}"


def cell(values: Record, key: str) -> str:
    return number(values.get(key), key)


def _table(title: str, results: Sequence["Result"], keys: Sequence[str], explained: Sequence[str]) -> TextTable:
    shown = [key for key in keys if key in explained or any(result.values.get(key) is not None for result in results)]
    rows = [[result.system, result.set, *(cell(result.values, key) for key in shown)] for result in results]
    lacking = defaultdict(list)
    for key in (key for key in shown if key in explained):
        judged = [result for result in results if result.fusion] or results
        if all(result.values.get(key) is None for result in judged):
            lacking[judged[0].values["unavailable"].get(key, "")].append(LABELS[key])
    notes = [f"{', '.join(names)}: needs {reason}." for reason, names in lacking.items() if reason]
    return TextTable(title, ["System", "Set", *(LABELS[key] for key in shown)], rows, notes)


def summary_tables(
    results: Sequence["Result"], metrics: Sequence[str], with_intervals: bool = True
) -> Iterator[TextTable]:
    """With no `metrics`, all that could be had. A metric that was asked for and cannot be had says why."""
    of_trials = any(result.scored.trials.enrol is not None for result in results)
    asked = [key for group in metrics for key in METRICS[group]] or (
        ["min_adcf", *EER_CLASSES] if of_trials else ["cm_eer"]
    )
    keys = [key for key in LABELS if not metrics or key in asked or key in EER_CLASSES]
    others = _table("Tandem and countermeasure metrics", results, [key for key in keys if key not in MAIN], asked)
    others.rows = [row for row in others.rows if set(row[2:]) - {"-"} or len(results) == 1]
    if len(others.headers) > 2:
        yield others
    bounded = [result for result in results if with_intervals and result.values.get("intervals")]
    if shown := [key for key in keys if any(key in result.values["intervals"] for result in bounded)]:
        rows = []
        for result in bounded:
            bounds = [result.values["intervals"].get(key, [None]) for key in shown]
            spans = [" to ".join(number(bound, key) for bound in pair) for key, pair in zip(shown, bounds)]
            rows.append([result.system, result.set, *spans])
        yield TextTable(
            "95% intervals, by a bootstrap over speakers", ["System", "Set", *map(LABELS.__getitem__, shown)], rows
        )
    main = _table(
        f"Results, cost model {results[0].values['cost_model']}", results, [k for k in keys if k in MAIN], asked
    )
    origins = {result.values["threshold_origin"] for result in results if result.values["act_adcf"] is not None}
    if LABELS["act_adcf"] in main.headers:
        main.notes += [f"act a-DCF is at {ORIGINS[origin]}." for origin in sorted(origins)]
    yield main


def _crossed(title: str, cells: list[Record], key: str) -> TextTable:
    values = {tuple(entry["values"]): cell(entry, key) for entry in cells}
    down, across = (list(dict.fromkeys(axis)) for axis in zip(*values))
    return TextTable(f"{title}: {LABELS[key]}", ["", *across], [[a, *(values[a, b] for b in across)] for a in down])


def breakdown_tables(result: "Result", only: Sequence[str] | None = None) -> Iterator[TextTable]:
    breakdowns = result.values.get("breakdowns", {})
    for by in breakdowns if only is None else only:
        cells = breakdowns[by]
        title = f"{result.system} {result.set} by {by}".replace("  ", " ")
        keys = [key for key in MAIN if any(entry.get(key) is not None for entry in cells)]
        if cells and len(cells[0]["values"]) == 2:
            yield from (_crossed(title, cells, key) for key in keys if key in ("min_adcf", "cm_eer"))
        elif cells:
            named = [(" ".join(entry["values"]), entry) for entry in cells] + [("pooled", result.values)]
            rows = [["none" if name == "-" else name, *(cell(entry, key) for key in keys)] for name, entry in named]
            yield TextTable(title, [by, *(LABELS[key] for key in keys)], rows)
