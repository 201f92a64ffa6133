"""Where and in which precision a model runs."""

import os
from dataclasses import dataclass

import torch

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.models.gpu_checks import has_compiler, refuse_unseen_gpu, require_kernels

GET_A_COMPILER = "install one (on Debian or Ubuntu, `sudo apt-get install g++`)"


def _choose_device(name: str) -> torch.device:
    if name.startswith(("auto", "cuda")) and not torch.cuda.is_available():
        refuse_unseen_gpu()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or (number and not number.isdecimal()):
        raise SasvkitError(f"unknown device '{name}'; use auto, cpu, cuda or cuda:N.")
    if kind == "cpu":
        return torch.device("cpu")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))  # under torchrun, each rank takes its own GPU
    if index >= torch.cuda.device_count():
        raise SasvkitError(
            f"GPU {index} was asked for, but torch sees {torch.cuda.device_count()} GPUs; check the driver and "
            "CUDA_VISIBLE_DEVICES, or run on the CPU (--device cpu, or --ngpu 0 in run.sh)."
        )
    if torch.version.cuda:  # other builds, such as ROCm's, name their kernels differently
        require_kernels(index)
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def _should_compile(asked: bool | str, on_gpu: bool, on_modern_gpu: bool) -> bool:
    is_wanted = on_modern_gpu if asked == "auto" else bool(asked)
    if not is_wanted or has_compiler(on_gpu):
        return is_wanted
    if asked != "auto":
        raise SasvkitError(
            f"torch.compile needs a compiler; {GET_A_COMPILER}, or use --no-compile or runtime.compile=false."
        )
    log(f"There is no compiler, so this runs without torch.compile; for more speed, {GET_A_COMPILER}.")
    return False


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str = "fp32"  # or bf16
    compiled: bool = False
    cuda_graphs: bool = False

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto", compile: bool | str | None = False) -> Runtime:
        """`auto` means a GPU if there is one, with bf16 and compilation there, and exact eager fp32 on a CPU.

        A GPU also uses CUDA graphs unless `compile` is False. With None it uses them without compiling.
        """
        chosen = _choose_device(device)
        on_gpu = chosen.type == "cuda"
        on_modern_gpu = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
        if precision == "auto":
            precision = "bf16" if on_modern_gpu else "fp32"
        if on_gpu and precision == "fp32":
            torch.backends.cudnn.allow_tf32 = False  # or cuDNN rounds fp32 convolutions to ten bits
        compiled = _should_compile(compile or False, on_gpu, on_modern_gpu)
        cuda_graphs = on_gpu and bool(torch.version.cuda) and compile is not False
        return cls(chosen, precision, compiled, cuda_graphs)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")


CPU = Runtime(torch.device("cpu"))
