import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import EXP, Branches, Columns, Costs, Exp, Json, KeyColumns, print_json

if TYPE_CHECKING:
    from sasvkit.report.results import Result
    from sasvkit.stages.evaluate import Request

FILES = "Any system's score file"


def evaluate(
    metric: Annotated[
        list[str] | None, Option(help="adcf, eer, tdcf, teer, dcf or cllr. Unset, all that can be had.")
    ] = None,
    costs: Costs = None,
    by: Annotated[list[str] | None, Option(help="attack, codec, `attack,codec`, or any utt2* file.")] = None,
    bootstrap: Annotated[int | None, Option(min=0, metavar="DRAWS", help="Show 95% intervals over speakers.")] = None,
    asv_rates: Annotated[
        str | None,
        Option(
            metavar="MISS,NONTARGET,SPOOF",
            help="For t-DCF; asvspoof5 gives the organisers'. Unset, those of the ASV scores if there are any.",
        ),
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
    from sasvkit.metrics.costs import cost_model
    from sasvkit.metrics.measure import chosen_metrics
    from sasvkit.metrics.tandem import AsvRates
    from sasvkit.stages.evaluate import Request

    if threshold is not None and not math.isfinite(threshold):
        raise SasvkitError("--threshold must be a finite number.")
    request = Request(
        metrics=chosen_metrics(metric or []),
        costs=cost_model(costs) if costs else None,
        by=by or [],
        draws=bootstrap,
        asv_rates=AsvRates.parse(asv_rates) if asv_rates else None,
    )
    if scores:
        from sasvkit.stages.evaluate_files import ScoreFile, evaluate_file

        if branches:
            raise SasvkitError("--branch chooses within an experiment; drop it, or --scores.")
        file = ScoreFile(scores, key, asv, cm, data, threshold, columns, key_columns)
        results = evaluate_file(file, request, report)
    elif any([key, asv, cm, data, columns, key_columns, threshold is not None]):
        raise SasvkitError(
            "--key, --asv, --cm, --data, --columns and --threshold describe a score file; name it with --scores."
        )
    else:
        from sasvkit.experiment.folder import Experiment
        from sasvkit.stages.evaluate_experiment import evaluate_experiment

        results = evaluate_experiment(Experiment(exp), branches, request, report)

    for result in results:
        for warning in result.warnings():
            log(warning)
    if not as_json:
        _show(results, request)
    elif scores:
        print_json(results[0].as_json())
    else:
        listed = [{"system": result.system, "set": result.set, **result.as_json()} for result in results]
        print_json({"cost_model": results[0].measured.cost_model, "results": listed})


def _show(results: Sequence["Result"], request: "Request") -> None:
    from sasvkit.report.results import main_results
    from sasvkit.report.tables import breakdown_tables, summary_tables

    for result in main_results(results):
        for table in breakdown_tables(result, request.by):
            table.show()
    for table in summary_tables(results, request.metrics, with_intervals=bool(request.draws)):
        table.show()
