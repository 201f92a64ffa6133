from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import (
    EXP,
    Branches,
    Columns,
    Costs,
    Exp,
    Json,
    KeyColumns,
    print_json,
)

FILES = "Any system's score file"
REPORT_DRAWS = 1000


def evaluate(
    metric: Annotated[
        list[str] | None, Option(help="adcf, eer, tdcf, teer, dcf or cllr. Unset, all that can be had.")
    ] = None,
    costs: Costs = None,
    by: Annotated[list[str] | None, Option(help="attack, codec, `attack,codec`, or any utt2* file.")] = None,
    bootstrap: Annotated[int | None, Option(min=0, metavar="DRAWS", help="Show 95% intervals over speakers.")] = None,
    asv_rates: Annotated[
        str | None, Option(metavar="MISS,NONTARGET,SPOOF", help="For t-DCF. Unset, the organisers'.")
    ] = None,
    branches: Branches = None,
    exp: Exp = EXP,
    scores: Annotated[Path | None, Option(help="The score file.", rich_help_panel=FILES)] = None,
    key: Annotated[Path | None, Option(help="Its labels, unless it has them.", rich_help_panel=FILES)] = None,
    asv: Annotated[Path | None, Option(help="The ASV scores behind it.", rich_help_panel=FILES)] = None,
    cm: Annotated[Path | None, Option(help="The CM scores behind it.", rich_help_panel=FILES)] = None,
    data: Annotated[
        Path | None, Option(help="A data directory or protocol with the conditions.", rich_help_panel=FILES)
    ] = None,
    threshold: Annotated[float | None, Option(help="For the actual a-DCF.", rich_help_panel=FILES)] = None,
    columns: Columns = None,
    key_columns: KeyColumns = None,
    report: Annotated[
        Path | None, Option(help="Where the report goes. Unset, the experiment's report/ or nowhere.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stage 6: measure every labelled set of scores in the experiment, or one score file."""
    import math

    from sasvkit.experiment.folder import Experiment
    from sasvkit.metrics.costs import DEFAULT_COSTS, cost_model
    from sasvkit.metrics.measure import chosen_metrics
    from sasvkit.metrics.tandem import parse_asv_rates
    from sasvkit.report.tables import breakdown_tables, summary_tables
    from sasvkit.stages.evaluate import from_experiment, from_files

    metrics, rates, experiment = chosen_metrics(metric or []), parse_asv_rates(asv_rates), Experiment(exp)
    chosen = cost_model(costs) if costs else DEFAULT_COSTS
    if threshold is not None and not math.isfinite(threshold):
        raise SasvkitError("--threshold must be a finite number.")
    if scores:
        parts = {"asv": asv, "cm": cm}
        results = [from_files(scores, key, parts, data, metrics, chosen, threshold, columns, key_columns)]
    elif key or asv or cm or data or columns or key_columns or threshold is not None:
        raise SasvkitError(
            "--key, --asv, --cm, --data, --columns and --threshold describe a score file; name it with --scores."
        )
    else:
        results, report = from_experiment(experiment, branches, chosen), report or exp / "report"
    detailed = [result for result in results if result.fusion] or results
    for result in results:  # a report is always complete, whatever the terminal shows
        own = any(result is other for other in detailed)
        conditions = list(dict.fromkeys([*(by or []), *(result.usual_conditions() if report else [])])) if own else []
        draws = REPORT_DRAWS * bool(report and own) if bootstrap is None else bootstrap
        result.measure(chosen, [] if report else metrics, conditions, draws, rates)
    if report:
        from sasvkit.report.pages import write_report

        write_report(report, results, [] if scores else experiment.branches(branches))
        log(f"Wrote {report / 'RESULTS.md'} and {report / 'report.html'}")
    if as_json:
        listed = [{"system": result.system, "set": result.set, **result.values} for result in results]
        return print_json(results[0].values if scores else {"cost_model": chosen.name, "results": listed})
    for result in detailed:
        for grid in breakdown_tables(result, by or []):
            grid.show()
    for grid in summary_tables(results, metrics, with_intervals=bool(bootstrap)):
        grid.show()
