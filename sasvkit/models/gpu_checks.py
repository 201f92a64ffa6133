"""Finds out at the start what would otherwise make a job run on the CPU unnoticed, or fail after it has begun."""

import os
import re
import shutil
import subprocess

import torch

from sasvkit.base.errors import SasvkitError

WHEELS = "https://download.pytorch.org/whl"
NEWEST_OF_CUDA_12 = 90  # the highest compute capability in the CUDA 12.6 wheel, which also suits old drivers


def _remedy(wheel: str) -> str:
    version = torch.__version__.partition("+")[0]
    return (
        f"run `pip install --force-reinstall torch=={version} --index-url {WHEELS}/{wheel}`, "
        "or ask for the CPU (--device cpu, or --ngpu 0 in run.sh)."
    )


def _listed_gpus() -> list[str]:
    """The names of the GPUs that the driver shows to this job."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles") or not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, errors="replace").stdout
    return re.findall(r"^GPU \d+: (.*?)(?: \(UUID.*)?$", listing, re.MULTILINE)


def refuse_unseen_gpu() -> None:
    """For when torch sees no GPU. That is fine only if there is none."""
    if gpus := _listed_gpus():
        cuda = torch.version.cuda
        cause = f"its driver may be too old for CUDA {cuda}" if cuda else "this torch was built without CUDA"
        raise SasvkitError(f"torch cannot use this machine's GPU ({gpus[0]}): {cause}; {_remedy('cu126')}")


def require_kernels(index: int) -> None:
    """A wheel's kernels run on later GPUs of their generation, and its portable ones (`compute_`) on all later GPUs."""
    major, minor = torch.cuda.get_device_capability(index)
    own = 10 * major + minor
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    fits = [int(number) <= own and (kind == "compute" or int(number) // 10 == major) for kind, number in built]
    if fits and not any(fits):
        wheel = "cu126" if own <= NEWEST_OF_CUDA_12 else "cu130"
        raise SasvkitError(
            f"this torch has no kernels for the {torch.cuda.get_device_name(index)} (sm_{own}); {_remedy(wheel)}"
        )


def has_compiler(on_gpu: bool) -> bool:
    """torch.compile builds its GPU launchers with a C compiler, and its CPU kernels with one for C++."""
    variable, usual = ("CC", ("gcc", "clang")) if on_gpu else ("CXX", ("g++", "clang++"))
    return any(map(shutil.which, os.environ.get(variable, "").split()[:1] or usual))
