"""Checks of the settings that only later stages use, so that a mistake shows before days of training."""

from typing import cast, get_args

from sasvkit.base.config import SystemConfig
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import Task
from sasvkit.experiment.folder import check_branch_name
from sasvkit.fusion.rules import rule_named
from sasvkit.fusion.thresholds import RATE_RANGE

TASKS = get_args(Task)


def task_of(branch: str, task: str | None) -> Task:
    """A branch that is named after a task has that task."""
    if branch in TASKS and task not in (None, branch):
        raise SasvkitError(f"a branch named {branch} has the task {branch}; use another name for task {task}.")
    if (task or branch) not in TASKS:
        raise SasvkitError(f"the branch {branch} needs --task asv, --task cm or --task sasv.")
    return cast(Task, task or branch)


def branch_tasks(system: SystemConfig) -> dict[str, Task]:
    """The task of each branch in `system.branches`, whose entries are a task or `name:task`."""
    tasks = {}
    for entry in system.branches:
        name, _, task = entry.partition(":")
        if (task or name) not in TASKS:
            raise SasvkitError(f"system.branches: '{entry}' has no task; write asv, cm, sasv or NAME:TASK.")
        check_branch_name(name)
        tasks[name] = task_of(name, task or None)
    if not tasks:
        raise SasvkitError("system.branches is empty; name the branches, such as [asv, cm].")
    return tasks


def check_system(system: SystemConfig) -> None:
    tasks = branch_tasks(system)
    lowest, highest = RATE_RANGE
    if system.genuine_rejected is not None and not lowest <= system.genuine_rejected <= highest:
        raise SasvkitError(f"system.genuine_rejected must be from {lowest:f} to {highest}; give a fraction, as 0.01.")
    try:
        rule = rule_named(system.fusion)
    except SasvkitError as error:
        raise SasvkitError(f"system.fusion: {error}") from None
    is_fused = "cm" in tasks.values() and list(tasks.values())[-1] != "sasv"
    if system.as_norm and rule.needs_cosines and is_fused:
        raise SasvkitError(
            f"system.fusion {system.fusion} needs ASV cosines, but system.as_norm normalises them; "
            "use llr, cascade or sum, or set system.as_norm to 0."
        )
    if system.as_norm == 1:
        raise SasvkitError("system.as_norm needs at least two cohort speakers; use 0 for none, or a number like 300.")
