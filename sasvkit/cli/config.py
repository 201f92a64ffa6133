from pathlib import Path
from typing import Annotated

from typer import Option

from sasvkit.cli.options import Assignments, BranchName, ConfigFile, Task


def config(
    branch: BranchName = "asv",
    task: Task = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    get: Annotated[
        list[str] | None, Option(metavar="KEY", help="Print only this setting, as words for a shell.")
    ] = None,
) -> None:
    """Print the settings that train-branch would use."""
    from sasvkit.base.config_file import Settings, dump_config, setting
    from sasvkit.branches.folder import BranchFolder
    from sasvkit.stages.system_settings import check_system, task_of
    from sasvkit.training.origin import choose_start

    given = (Settings.read(config) if config else Settings()).with_assignments(assignments or [])
    settings = choose_start(given, task_of(branch, task), BranchFolder(Path(branch))).config
    check_system(settings.system)
    if not get:
        print(dump_config(settings), end="")
    for value in [setting(settings, key) for key in get or []]:
        words = value if isinstance(value, list | dict) else [value]
        print(*words)
