"""How stored branches are to be run."""

from dataclasses import dataclass

from sasvkit.base.errors import SasvkitError

PRECISIONS = ("fp32", "bf16", "int8")


@dataclass(frozen=True)
class ModelOptions:
    """`backbones` are folders or hub ids to use in place of those that the branches name, with the same weights."""

    device: str = "auto"
    precision: str = "auto"
    compile: bool | str | None = None  # None leaves it to the size of the job; "auto" compiles on a GPU only
    backbones: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.precision not in ("auto", *PRECISIONS):
            raise SasvkitError(f"unknown precision '{self.precision}'; use auto, {', '.join(PRECISIONS)}.")
