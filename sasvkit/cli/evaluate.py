import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import EXP, Branches, Costs, Json, KeyColumns, print_json

if TYPE_CHECKING:
    from sasvkit.report.comparison import Comparison
    from sasvkit.report.results import Result
    from sasvkit.stages.evaluate import Request

FILES = "Any system's score file"
NONE = "-"  # in place of a file or of columns, for a score file that has none


def evaluate(
    metric: Annotated[
        list[str] | None, Option(help="adcf, eer, tdcf, teer, dcf or cllr. Unset, all that can be had.")
    ] = None,
    costs: Costs = None,
    by: Annotated[
        list[str] | None,
        Option(help="attack, gender, duration, `attack,codec`, `snr:0:10`, or any column, utt2* or spk2* file."),
    ] = None,
    bootstrap: Annotated[int | None, Option(min=0, metavar="DRAWS", help="Show 95% intervals over speakers.")] = None,
    asv_rates: Annotated[
        str | None,
        Option(
            metavar="MISS,NONTARGET,SPOOF",
            help="For t-DCF; asvspoof5 gives the organisers'. Unset, those of the ASV scores if there are any.",
        ),
    ] = None,
    branches: Branches = None,
    exp: Annotated[
        list[Path] | None, Option(help="The experiment; repeat it to compare several. Unset, SASVKIT_EXP or exp.")
    ] = None,
    names: Annotated[
        list[str] | None, Option("--name", help="One for each compared system. Runs with one name are averaged.")
    ] = None,
    scores: Annotated[
        list[Path] | None, Option(help="The score file; repeat it to compare several.", rich_help_panel=FILES)
    ] = None,
    key: Annotated[Path | None, Option(help="Its labels, unless it has them.", rich_help_panel=FILES)] = None,
    asv: Annotated[list[Path] | None, Option(help="The ASV scores behind it.", rich_help_panel=FILES)] = None,
    cm: Annotated[list[Path] | None, Option(help="The CM scores behind it.", rich_help_panel=FILES)] = None,
    data: Annotated[
        Path | None, Option(help="A data directory or protocol with the conditions.", rich_help_panel=FILES)
    ] = None,
    threshold: Annotated[list[float] | None, Option(help="For the actual a-DCF.", rich_help_panel=FILES)] = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help='The columns of a score file in no known layout, such as "enrol test _ score".'),
    ] = None,
    key_columns: KeyColumns = None,
    report: Annotated[
        Path | None, Option(help="Where the report goes. Unset, one experiment's report/, or else nowhere.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stage 6: measure an experiment's labelled sets or a score file, or compare several on the same trials."""
    from sasvkit.metrics.costs import cost_model
    from sasvkit.metrics.measure import chosen_metrics
    from sasvkit.metrics.tandem import AsvRates
    from sasvkit.stages.evaluate import Request

    if not all(map(math.isfinite, threshold or [])):
        raise SasvkitError("--threshold must be a finite number.")
    request = Request(
        metrics=chosen_metrics(metric or []),
        costs=cost_model(costs) if costs else None,
        by=by or [],
        draws=bootstrap,
        asv_rates=AsvRates.parse(asv_rates) if asv_rates else None,
    )
    names = names or []
    _check_systems(scores or [], exp or [], names)
    if scores:
        from sasvkit.stages.evaluate_files import Key, ScoreFile, evaluate_file

        if branches:
            raise SasvkitError("--branch chooses within an experiment; drop it, or --scores.")
        shared_key = Key(key, key_columns) if key else None
        own = zip(
            _for_each(scores, "--asv", asv),
            _for_each(scores, "--cm", cm),
            _for_each(scores, "--threshold", threshold),
            _for_each(scores, "--columns", columns),
        )
        files = [ScoreFile(path, shared_key, data, *options) for path, options in zip(scores, own)]
        if len(files) == 1:
            [result] = evaluate_file(files[0], request, report)
            _print([result], request, result.as_json() if as_json else None)
        else:
            from sasvkit.stages.compare import compare_files

            _print_comparisons(compare_files(files, names, request, report), request, as_json)
    elif any([key, asv, cm, data, columns, key_columns, threshold]):
        raise SasvkitError(
            "--key, --asv, --cm, --data, --columns and --threshold describe a score file; name it with --scores."
        )
    else:
        from sasvkit.experiment.folder import Experiment
        from sasvkit.stages.compare import compare_experiments
        from sasvkit.stages.evaluate_experiment import evaluate_experiment

        # The parser would split the variable into several folders, as it does PATH.
        experiments = [Experiment(folder) for folder in exp or [Path(os.environ.get("SASVKIT_EXP") or EXP)]]
        if len(experiments) == 1:
            results = evaluate_experiment(experiments[0], branches, request, report)
            _print(results, request, _listed(results) if as_json else None)
        else:
            _print_comparisons(compare_experiments(experiments, names, branches, request, report), request, as_json)


def _check_systems(scores: Sequence[Path], experiments: Sequence[Path], names: Sequence[str]) -> None:
    if scores and experiments:
        remedy = "to compare with an experiment, name its fusion/SET/scores with --scores"
        if len(scores) + len(experiments) > 2:
            raise SasvkitError(f"--scores and --exp cannot be mixed; {remedy}.")
        log(f"--exp is not used with --scores; {remedy}.")
    count = len(scores or experiments)
    if names and count < 2:
        raise SasvkitError("--name names the systems of a comparison; give several --scores or --exp.")
    if names and (len(names) != count or not all(name.strip() for name in names)):
        raise SasvkitError(f"there are {count} systems; give each of them a --name, in their order.")


def _for_each[Value](scores: Sequence[Path], option: str, values: Sequence[Value] | None) -> list[Value | None]:
    """An option's value for each score file. One value serves all."""
    if not values:
        return [None] * len(scores)
    if len(values) not in (1, len(scores)):
        raise SasvkitError(
            f"{option} is given {len(values)} times for {len(scores)} --scores; give it once, or once for each."
        )
    return [None if str(value) == NONE else value for value in values] * (len(scores) // len(values))


def _listed(results: Sequence[Result]) -> dict[str, Any]:
    listed = [{"system": result.system, "set": result.set, **result.as_json()} for result in results]
    return {"cost_model": results[0].measured.cost_model, "results": listed}


def _print(results: Sequence[Result], request: Request, json_fields: dict[str, Any] | None) -> None:
    from sasvkit.report.results import main_results
    from sasvkit.report.tables import breakdown_tables, summary_tables

    for result in results:
        for warning in result.warnings():
            log(warning)
    if json_fields:
        print_json(json_fields)
        return
    for result in main_results(results):
        for table in breakdown_tables(result, request.by):
            table.show()
    for table in summary_tables(results, request.metrics, with_intervals=bool(request.draws)):
        table.show()


def _print_comparisons(comparisons: Sequence[Comparison], request: Request, as_json: bool) -> None:
    from sasvkit.report.comparison import comparison_json, comparison_tables

    results = [result for comparison in comparisons for result in comparison.results]
    _print(results, request, _listed(results) | comparison_json(comparisons) if as_json else None)
    if not as_json:
        for table in comparison_tables(comparisons, request.metrics):
            table.show()
