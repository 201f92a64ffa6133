"""How stored branches are to be run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelOptions:
    """`backbone` is a folder or hub id to use in place of the one that a branch names; its weights must be the same."""

    device: str = "auto"
    precision: str = "auto"
    compile: bool | None = None  # None: on a GPU, for jobs long enough to repay it
    backbone: str | None = None
