"""How stored branches are to be run."""

import re
from dataclasses import dataclass

from sasvkit.base.errors import SasvkitError

PRECISIONS = ("fp32", "bf16", "int8")


@dataclass(frozen=True)
class ModelOptions:
    """`backbones` are folders or hub ids to use in place of those that the branches name, with the same weights.

    With `allow_code`, a branch from elsewhere may run the Python function that it names. With `keep_pauses`, every
    branch hears long pauses too.
    """

    device: str = "auto"
    precision: str = "auto"
    compile: bool | str | None = None  # None leaves it to the size of the job; "auto" compiles on a GPU only
    backbones: tuple[str, ...] = ()
    allow_code: bool = False
    keep_pauses: bool = False

    def __post_init__(self) -> None:
        if self.precision not in ("auto", *PRECISIONS):
            raise SasvkitError(f"unknown precision '{self.precision}'; use auto, {', '.join(PRECISIONS)}.")
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise SasvkitError(f"unknown device '{self.device}'; use auto, cpu, cuda or cuda:N.")
        if self.precision == "int8" and self.device not in ("auto", "cpu"):
            raise SasvkitError("int8 runs on the CPU only; leave out --device.")
