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
    from sasvkit.base.config_file import dump_config, load_config, setting
    from sasvkit.stages.system_settings import check_system, task_of

    settings = load_config(task_of(branch, task), config, assignments or [])
    check_system(settings.system)
    if not get:
        print(dump_config(settings), end="")
    for value in [setting(settings, key) for key in get or []]:
        words = value if isinstance(value, list | dict) else [value]
        print(*words)
