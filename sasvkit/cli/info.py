from sasvkit.cli.options import Json, SystemSource, print_json


def info(exp: SystemSource = "exp", as_json: Json = False) -> None:
    """Show branches, their sizes, what is finished and what is stale."""
    from sasvkit.experiment import Experiment
    from sasvkit.sharing.status import status, status_grids

    experiment = Experiment.open(exp)
    found = status(experiment)
    if as_json:
        return print_json(found)
    for grid in status_grids(experiment, found):
        grid.show()
