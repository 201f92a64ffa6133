from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.cli.options import (
    EXP,
    Branches,
    Columns,
    Costs,
    GenuineRejected,
    Json,
    KeyColumns,
    NontargetRate,
    SpoofRate,
    asked_rates,
    print_json,
)

if TYPE_CHECKING:
    from sasvkit.stages.fuse import Job

FILES = "Any system's score files"
Files = list[Path] | None


def fuse(
    method: Annotated[
        str | None,
        Option(
            help="product, sum, normalized-sum, cascade, cm-gating, asv-gating, double-gating or llr. "
            "Unset, the stored rule or product."
        ),
    ] = None,
    compare: Annotated[
        bool, Option("--compare", help="Show all rules on dev and the other sets; write nothing.")
    ] = False,
    format: Annotated[str, Option(help="kaldi, or a submission: asvspoof5, asvspoof5-track1 or wildspoof.")] = "kaldi",
    costs: Costs = None,
    branches: Branches = None,
    dev: Annotated[str | None, Option(help="The experiment's set to fit on. Unset, the stored one or dev.")] = None,
    exp: Annotated[Path | None, Option(envvar="SASVKIT_EXP", help="The experiment folder.", show_default="exp")] = None,
    nontarget_rate: NontargetRate = None,
    spoof_rate: SpoofRate = None,
    genuine_rejected: GenuineRejected = None,
    asv: Annotated[Files, Option(help="ASV scores; repeat it for several systems.", rich_help_panel=FILES)] = None,
    cm: Annotated[Files, Option(help="CM scores, by trial or by utterance.", rich_help_panel=FILES)] = None,
    key: Annotated[Path | None, Option(help="Their trials and labels.", rich_help_panel=FILES)] = None,
    dev_asv: Annotated[Files, Option(help="Dev scores, one for each --asv.", rich_help_panel=FILES)] = None,
    dev_cm: Annotated[Files, Option(help="Dev scores, one for each --cm.", rich_help_panel=FILES)] = None,
    dev_key: Annotated[Path | None, Option(help="Their labels.", rich_help_panel=FILES)] = None,
    cm_scale: Annotated[str | None, Option(help="logit or probability.", rich_help_panel=FILES)] = None,
    output: Annotated[Path | None, Option(help="Where the fused scores go.", rich_help_panel=FILES)] = None,
    columns: Columns = None,
    key_columns: KeyColumns = None,
    as_json: Json = False,
) -> None:
    """Stage 5: join ASV and CM scores, fitting the weights, the rule and its thresholds on dev only."""
    from sasvkit.fusion.submissions import check_format
    from sasvkit.metrics.costs import cost_model

    check_format(format)
    chosen_costs = cost_model(costs) if costs else None
    rates = asked_rates(nontarget_rate, spoof_rate, genuine_rejected)
    job: Job
    if any([asv, cm, key, dev_asv, dev_cm, dev_key, cm_scale, output, columns, key_columns]):
        from sasvkit.stages.fuse_files import FileJob, ScoreFiles

        if branches or dev:
            raise SasvkitError("--branch and --dev choose within an experiment; drop them, or the file options.")
        files = ScoreFiles(asv or [], cm or [], key, cm_scale, columns, key_columns)
        dev_files = ScoreFiles(dev_asv or [], dev_cm or [], dev_key, cm_scale, columns, key_columns)
        job = FileJob(files, dev_files, output, method, chosen_costs, rates, exp)
    else:
        from sasvkit.experiment.folder import Experiment
        from sasvkit.stages.fuse_experiment import ExperimentJob

        job = ExperimentJob(Experiment(exp or EXP), branches, method, dev, chosen_costs, rates, wants_cm=compare)
    if compare:
        _compare(job, as_json)
    else:
        _fuse(job, format, as_json)


def _compare(job: Job, as_json: bool) -> None:
    from sasvkit.report.fusion_tables import comparison_json, comparison_table
    from sasvkit.stages import fuse as stage

    comparison = stage.compare(job)
    if as_json:
        print_json(comparison_json(comparison))
    else:
        comparison_table(comparison).show()


def _fuse(job: Job, format_name: str, as_json: bool) -> None:
    from sasvkit.report.fusion_tables import NO_SPOOF_DETECTION, branch_table, operating_point_table
    from sasvkit.stages import fuse as stage

    fusion, written = stage.fuse(job, format_name)
    for path in written:
        log(f"Wrote {path}")
    shows_tables = not as_json and all(path.is_file() for path in written)  # the scores may be going to stdout
    if as_json:
        print_json(fusion.model_dump(exclude={"telephone"}) | {"outputs": [str(path) for path in written]})
    if shows_tables and fusion.dev.eers:
        branch_table(fusion).show()
    if shows_tables and fusion.operating_points:
        operating_point_table(fusion).show()
    elif not fusion.checks_spoofs:
        log(NO_SPOOF_DETECTION)
