"""Results as tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sasvkit.metrics.breakdown import Breakdown
from sasvkit.metrics.measure import METRICS, SPEAKER_DCFS, TRIAL_EERS, Measurement
from sasvkit.metrics.ranges import value_order
from sasvkit.report.results import Result, main_results
from sasvkit.report.text_table import TextTable

LABELS = {
    "min_adcf": "min a-DCF",
    "act_adcf": "act a-DCF",
    "sasv_eer": "SASV-EER",
    "sv_eer": "SV-EER",
    "spf_eer": "SPF-EER",
    "min_dcf_p01": "minDCF(0.01)",
    "min_dcf_p05": "minDCF(0.05)",
    "cm_eer": "CM-EER",
    "min_tdcf": "min t-DCF",
    "teer": "t-EER",
    "min_dcf": "minDCF",
    "act_dcf": "actDCF",
    "cllr": "Cllr",
}
MAIN_KEYS = (*METRICS["adcf"], *METRICS["eer"])
THRESHOLD_ORIGINS = {
    "Bayes": "the Bayes threshold, for log-likelihood ratios",
    "dev": "dev's best threshold",
    "dev without spoofs": "the best threshold for dev's bona fide trials",
    "given": "--threshold",
}
ASV_RATE_ORIGINS = {
    "scores": "the ASV scores at their EER threshold",
    "asvspoof5": "the ASVspoof5 organisers' ASV system",
    "given": "--asv-rates",
}


def format_figure(value: float | None, key: str) -> str:
    if value is None:
        return "-"
    return f"{value:.2%}" if key.endswith("eer") else f"{value:.4f}"


def format_difference(value: float | None, key: str) -> str:
    text = format_figure(value, key)
    return f"+{text}" if value and value > 0 else text


def cell(measured: Measurement, key: str) -> str:
    return format_figure(measured.figures.get(key), key)


def _any_has(results: Sequence[Result], key: str) -> bool:
    return any(result.measured.figures.get(key) is not None for result in results)


def _lack_notes(results: Sequence[Result], keys: Sequence[str]) -> list[str]:
    """What the system would need for the figures that it has on no set."""
    judged = main_results(results)
    lacking = defaultdict(list)
    for key in keys:
        if not _any_has(judged, key) and key in judged[0].measured.unavailable:
            lacking[judged[0].measured.unavailable[key]].append(LABELS[key])
    return [f"{', '.join(labels)}: needs {reason}." for reason, labels in lacking.items()]


def _figure_table(title: str, results: Sequence[Result], keys: Sequence[str], expected: Sequence[str]) -> TextTable:
    """A column for each of `keys` that some result has. An `expected` one is always there, if only with a note."""
    shown = [key for key in keys if key in expected or _any_has(results, key)]
    rows = [[result.system, result.set, *(cell(result.measured, key) for key in shown)] for result in results]
    notes = _lack_notes(results, [key for key in shown if key in expected])
    return TextTable(title, ["System", "Set", *(LABELS[key] for key in shown)], rows, notes)


def _asv_rate_notes(results: Sequence[Result]) -> list[str]:
    notes = []
    for result in results:
        rates = result.measured.asv_rates
        if rates:
            where = f" on {result.set}" if result.set and rates.origin == "scores" else ""
            notes.append(
                f"min t-DCF{where} uses the error rates of {ASV_RATE_ORIGINS[rates.origin]}: {rates.miss:.2%} misses, "
                f"{rates.nontarget:.2%} of non-targets and {rates.spoof:.2%} of spoofs accepted."
            )
    return list(dict.fromkeys(notes))


def _tandem_table(results: Sequence[Result], keys: Sequence[str], expected: Sequence[str]) -> TextTable | None:
    table = _figure_table("Tandem and countermeasure metrics", results, keys, expected)
    table.name = "tandem"
    if len(table.headers) == 2:
        return None
    if len(results) > 1:
        table.rows = [row for row in table.rows if set(row[2:]) != {"-"}]
    if LABELS["min_tdcf"] in table.headers:
        table.notes += _asv_rate_notes(results)
    return table


def _interval_table(results: Sequence[Result], keys: Sequence[str]) -> TextTable | None:
    bounded = [(result, result.intervals) for result in results if result.intervals]
    shown = [key for key in keys if any(key in intervals for _, intervals in bounded)]
    if not shown:
        return None
    rows = []
    for result, intervals in bounded:
        row = [result.system, result.set]
        for key in shown:
            bounds = [format_figure(bound, key) for bound in intervals.get(key, [])]
            row.append(" to ".join(bounds) or "-")
        rows.append(row)
    headers = ["System", "Set", *(LABELS[key] for key in shown)]
    return TextTable("95% intervals, by a bootstrap over speakers", headers, rows, name="intervals")


def _strict_table(results: Sequence[Result]) -> TextTable | None:
    rows, notes = [], []
    for result in results:
        rates = result.strict_rates
        if rates is None:
            continue
        rows.append([result.system, result.set, *("-" if rate is None else f"{rate:.2%}" for rate in rates.values())])
        if result.fusion and result.fusion.has_cm and (result.scored.asv is None or result.scored.cm is None):
            notes = ["These are of the fused score alone; with --asv and --cm, they are those of `verify`."]
    headers = ["System", "Set", "Targets missed", "Non-targets accepted", "Spoofs accepted"]
    return TextTable("Errors at the operating point strict", headers, rows, notes, "strict") if rows else None


def _main_table(results: Sequence[Result], keys: Sequence[str], expected: Sequence[str]) -> TextTable:
    table = _figure_table(f"Results, cost model {results[0].measured.cost_model}", results, keys, expected)
    table.name = "results"
    if LABELS["act_adcf"] in table.headers:
        thresholds = [result.measured.threshold for result in results if _any_has([result], "act_adcf")]
        origins = {origin for _, origin in filter(None, thresholds)}
        table.notes += [f"act a-DCF is at {THRESHOLD_ORIGINS[origin]}." for origin in sorted(origins)]
    if any(LABELS[key] in table.headers for key in SPEAKER_DCFS):
        table.notes.append("minDCF(P) is VoxCeleb's: the target prior is P, and both kinds of error cost 1.")
    return table


def summary_tables(results: Sequence[Result], metrics: Sequence[str], with_intervals: bool = True) -> list[TextTable]:
    """The tables of the asked `metrics`, or else of all that could be had. The main one comes last."""
    if metrics:
        expected = [key for group in metrics for key in METRICS[group]]
        keys = [key for key in LABELS if key in expected or key in TRIAL_EERS or key in SPEAKER_DCFS]
    else:
        of_trials = any(result.scored.are_trials for result in results)
        expected = ["min_adcf", *TRIAL_EERS] if of_trials else ["cm_eer"]
        keys = list(LABELS)
    main_keys = (*MAIN_KEYS, *SPEAKER_DCFS)
    tables = [
        _tandem_table(results, [key for key in keys if key not in main_keys], expected),
        _interval_table(results, keys) if with_intervals else None,
        _strict_table(results),
        _main_table(results, [key for key in keys if key in main_keys], expected),
    ]
    return [table for table in tables if table]


def _crossed_table(title: str, cells: Breakdown, key: str) -> TextTable:
    """One figure, with the first condition's values down the side and the second's along the top."""
    down = sorted({first for first, _ in cells}, key=value_order)
    across = sorted({second for _, second in cells}, key=value_order)
    rows = []
    for first in down:
        found = [cells.get((first, second)) for second in across]
        rows.append([first, *(cell(measured, key) if measured else "-" for measured in found)])
    return TextTable(f"{title}: {LABELS[key]}", ["", *across], rows)


def breakdown_tables(result: Result, only: Sequence[str] | None = None) -> Iterator[TextTable]:
    """The tables of all the result's breakdowns, or of `only` those."""
    breakdowns = result.breakdowns | result.further_breakdowns
    for by in breakdowns if only is None else only:
        cells = breakdowns[by]
        if not cells:
            continue
        title = f"{result.title} by {by}"
        keys = [key for key in MAIN_KEYS if any(measured.figures.get(key) is not None for measured in cells.values())]
        if len(next(iter(cells))) == 2:
            yield from (_crossed_table(title, cells, key) for key in keys if key in ("min_adcf", "cm_eer"))
            continue
        rows = []
        for values, measured in [*cells.items(), (("pooled",), result.measured)]:
            name = "none" if values == ("-",) else " ".join(values)
            rows.append([name, *(cell(measured, key) for key in keys)])
        yield TextTable(title, [by, *(LABELS[key] for key in keys)], rows)
