from dataclasses import asdict

from sasvkit.cli.options import Json, SystemSource, print_json


def info(exp: SystemSource = "exp", as_json: Json = False) -> None:
    """Show branches, their sizes, what is finished and what is stale."""
    from sasvkit.experiment.folder import Experiment
    from sasvkit.report.status import status, status_tables

    experiment = Experiment.open(exp)
    found = status(experiment)
    if as_json:
        print_json(asdict(found))
        return
    for table in status_tables(experiment, found):
        table.show()
