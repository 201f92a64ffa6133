from typing import Annotated

from typer import Option

from sasvkit.cli.options import Assignments, ConfigFile, Task, task_of


def config(
    branch: Annotated[str, Option(help="asv, cm, or any other name with --task.")] = "asv",
    task: Task = None,
    config: ConfigFile = None,
    assignments: Assignments = None,
    get: Annotated[
        list[str] | None, Option(metavar="KEY", help="Print only this setting, as words for a shell.")
    ] = None,
) -> None:
    """Print the settings that train-branch would use."""
    from sasvkit.base.config_file import dump_config, load_config, setting

    settings = load_config(task_of(branch, task), config, assignments or [])
    if not get:
        return print(dump_config(settings), end="")
    for value in [setting(settings, key) for key in get]:
        print(*value if isinstance(value, list | dict) else [value])
