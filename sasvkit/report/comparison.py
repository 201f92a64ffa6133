"""What `evaluate` found for several systems on the same trials, as JSON and as tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sasvkit.metrics.paired import COMPARED_KEYS, Difference, Run, deviations, difference, means
from sasvkit.report.results import Result
from sasvkit.report.tables import LABELS, format_difference, format_figure
from sasvkit.report.text_table import TextTable

HOW_TO_READ = "Lower is better. Low to High is the 95% interval from a paired bootstrap over {}."
NO_INTERVAL = "An interval needs two claimed speakers or more, and a --bootstrap above 0."


@dataclass
class Runs:
    """The results of one system. If there are several, they differ only by seed."""

    name: str
    results: list[Result]

    @property
    def runs(self) -> list[Run]:
        return [Run(result.measured.figures, result.draws or {}) for result in self.results]

    @property
    def set(self) -> str:
        return self.results[0].set

    def as_json(self) -> dict[str, Any]:
        names = [result.system for result in self.results]
        figures = {"mean": means(self.runs), "deviation": deviations(self.runs)}
        return {"system": self.name, "set": self.set, "runs": names, **figures}


@dataclass
class Contrast:
    """`later` minus `first`."""

    later: Runs
    first: Runs

    @cached_property
    def difference(self) -> Difference:
        return difference(self.later.runs, self.first.runs)

    def as_json(self) -> dict[str, Any]:
        names = {"system": self.later.name, "baseline": self.first.name, "set": self.later.set}
        intervals = {key: self.difference.intervals.get(key) for key in COMPARED_KEYS}
        return {**names, **intervals, "observed": self.difference.observed}


@dataclass
class Comparison:
    """`results` are of the same trials, in the order given. `systems` has them grouped into runs."""

    results: list[Result]
    systems: list[Runs]

    @property
    def repeated(self) -> list[Runs]:
        return [system for system in self.systems if len(system.results) > 1]

    @property
    def differences(self) -> list[Contrast]:
        first, *later = (Runs(result.system, [result]) for result in self.results)
        return [Contrast(each, first) for each in later]

    @property
    def mean_differences(self) -> list[Contrast]:
        first, *later = self.systems
        return [Contrast(each, first) for each in later] if self.repeated else []


def comparison_json(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    return {
        "differences": [contrast.as_json() for each in comparisons for contrast in each.differences],
        "seeds": [system.as_json() for each in comparisons for system in each.repeated],
        "mean_differences": [contrast.as_json() for each in comparisons for contrast in each.mean_differences],
    }


def _verdict(low: float, high: float) -> str:
    if high < 0:
        return "better"
    return "worse" if low > 0 else "no clear difference"


def _shown_keys(comparisons: Sequence[Comparison], metrics: Sequence[str]) -> list[str]:
    hidden = {"min_adcf"} if metrics and "adcf" not in metrics else set()
    if all(result.scored.is_cm for each in comparisons for result in each.results):
        hidden |= {"sasv_eer", "sv_eer"}  # a CM tells no speakers apart, so these would differ only by chance
    return [key for key in COMPARED_KEYS if key not in hidden]


def _difference_table(
    title: str, name: str, contrasts: Sequence[Contrast], keys: Sequence[str], resampled: str
) -> TextTable:
    rows = []
    notes = [HOW_TO_READ.format(resampled)]
    for contrast in contrasts:
        observed = contrast.difference.observed
        for key in [key for key in keys if key in observed]:
            row = [contrast.later.name, contrast.first.name, contrast.later.set, LABELS[key]]
            row.append(format_difference(observed[key], key))
            if interval := contrast.difference.intervals.get(key):
                row += [*(format_difference(bound, key) for bound in interval), _verdict(*interval)]
            else:
                row += ["-", "-", "-"]
                notes[1:] = [NO_INTERVAL]
            rows.append(row)
    headers = ["System", "Baseline", "Set", "Metric", "Difference", "Low", "High", "Verdict"]
    return TextTable(title, headers, rows, notes, name)


def _seed_table(systems: Sequence[Runs], shown: Sequence[str]) -> TextTable:
    figures = [(means(system.runs), deviations(system.runs)) for system in systems]
    keys = [key for key in shown if any(key in mean for mean, _ in figures)]
    rows, notes = [], []
    for system, (mean, deviation) in zip(systems, figures):
        row = [system.name, system.set, str(len(system.results))]
        for key in keys:
            row.append(
                f"{format_figure(mean[key], key)} ± {format_figure(deviation[key], key)}" if key in mean else "-"
            )
        rows.append(row)
        notes.append(f"The runs of {system.name} are {', '.join(result.system for result in system.results)}.")
    headers = ["System", "Set", "Runs", *(LABELS[key] for key in keys)]
    return TextTable("Mean and standard deviation over seeds", headers, rows, list(dict.fromkeys(notes)), "seeds")


def comparison_tables(comparisons: Sequence[Comparison], metrics: Sequence[str] = ()) -> list[TextTable]:
    """No `metrics` means all."""
    keys = _shown_keys(comparisons, metrics)
    differences = [contrast for each in comparisons for contrast in each.differences]
    repeated = [system for each in comparisons for system in each.repeated]
    mean_differences = [contrast for each in comparisons for contrast in each.mean_differences]
    tables = [
        _difference_table("Each system minus the first", "differences", differences, keys, "speakers"),
        _seed_table(repeated, keys),
        _difference_table(
            "Each mean over seeds minus the first", "mean-differences", mean_differences, keys, "speakers and runs"
        ),
    ]
    return [table for table in tables if table.rows]
