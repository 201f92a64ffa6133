from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.base.console import log
from sasvkit.cli.options import (
    EXP,
    Branches,
    Columns,
    Costs,
    Json,
    KeyColumns,
    print_json,
)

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
    dev: Annotated[str, Option(help="The experiment's set to fit on.")] = "dev",
    exp: Annotated[Path | None, Option(envvar="SASVKIT_EXP", help="The experiment folder.", show_default="exp")] = None,
    asv: Annotated[Files, Option(help="ASV scores; several files are averaged.", rich_help_panel=FILES)] = None,
    cm: Annotated[Files, Option(help="CM scores, by trial or by utterance.", rich_help_panel=FILES)] = None,
    key: Annotated[Path | None, Option(help="Their trials and labels.", rich_help_panel=FILES)] = None,
    dev_asv: Annotated[Files, Option(help="ASV scores to fit on.", rich_help_panel=FILES)] = None,
    dev_cm: Annotated[Files, Option(help="CM scores to fit on.", rich_help_panel=FILES)] = None,
    dev_key: Annotated[Path | None, Option(help="Their labels.", rich_help_panel=FILES)] = None,
    cm_scale: Annotated[str | None, Option(help="logit or probability.", rich_help_panel=FILES)] = None,
    output: Annotated[Path | None, Option(help="Where the fused scores go.", rich_help_panel=FILES)] = None,
    columns: Columns = None,
    key_columns: KeyColumns = None,
    as_json: Json = False,
) -> None:
    """Stage 5: join ASV and CM scores, fitting the rule and its thresholds on dev only."""
    from dataclasses import asdict

    from sasvkit.experiment.folder import Experiment
    from sasvkit.experiment.fusion import SystemBranches, fuse_experiment
    from sasvkit.fusion.comparison import compare_rules, comparison_table
    from sasvkit.fusion.fitted import operating_point_table
    from sasvkit.fusion.submissions import check_format
    from sasvkit.metrics.costs import DEFAULT_COSTS, cost_model
    from sasvkit.stages.fuse import FileJob

    check_format(format)
    chosen, experiment = cost_model(costs) if costs else None, Experiment(exp or EXP)
    files = FileJob(
        asv or [], cm or [], key, dev_asv or [], dev_cm or [], dev_key, cm_scale, output, columns, key_columns
    )
    team = None if files.given else SystemBranches(experiment, experiment.branches(branches))
    if compare:
        sets = {name: team.inputs(name) for name in team.sets} if team else files.labelled_sets()
        normalised = team is not None and team.normalised(team.sets[0])
        found = compare_rules(sets, dev if team else "dev", chosen or DEFAULT_COSTS, normalised)
        return print_json(found) if as_json else comparison_table(found).show()
    if team:
        fusion, written = fuse_experiment(team, method, dev, chosen, format)
    else:
        fusion, written = files.fuse(method, chosen or DEFAULT_COSTS, experiment if exp else None, format)
    for path in written:
        log(f"Wrote {path}")
    if as_json:
        print_json(asdict(fusion) | {"outputs": list(map(str, written))})
    elif fusion.operating_points and all(path.is_file() for path in written):
        operating_point_table(fusion).show()
