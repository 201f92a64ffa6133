"""The tables of countermeasures on several test sets."""

from collections.abc import Mapping

from sasvkit.metrics.cross_corpus import CrossCorpusResult
from sasvkit.report.tables import LABELS, format_figure
from sasvkit.report.text_table import TextTable


def cross_corpus_tables(results: Mapping[str, CrossCorpusResult]) -> list[TextTable]:
    """`results` has each branch's figures on the same sets. The EERs come last, so that they stay in view."""
    any_result = next(iter(results.values()))
    return [_count_table(any_result), _figure_table(results, "min_dcf"), _figure_table(results, "cm_eer")]


def _count_table(result: CrossCorpusResult) -> TextTable:
    rows, notes = [], []
    for name, measured in result.sets.items():
        rows.append([name, str(measured.bona_fide), str(measured.spoofs)])
        if not measured.has_both_classes:
            notes.append(f"{name} has only one class, so it counts in the pooled figures and not in the average.")
    return TextTable("Utterances", ["Set", "Bona fide", "Spoofed"], rows, notes)


def _figure_table(results: Mapping[str, CrossCorpusResult], key: str) -> TextTable:
    rows = []
    for branch, result in results.items():
        of_sets = [measured.figures[key] for measured in result.sets.values()]
        values = [*of_sets, result.average[key], result.pooled.figures[key]]
        rows.append([branch, *(format_figure(value, key) for value in values)])
    set_names = next(iter(results.values())).sets
    return TextTable(LABELS[key], ["Branch", *set_names, "Average", "Pooled"], rows)
