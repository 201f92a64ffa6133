"""Reads the tensors of a checkpoint's files, without running any code that they hold."""

import pickle
from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from sasvkit.base.errors import SasvkitError, shorten


def _read_file(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    with path.open("rb") as file:
        is_bare_pickle = file.read(1) == pickle.PROTO
    if is_bare_pickle:
        raise SasvkitError(
            f"{path} is in the format of torch before 1.6, which torch cannot read safely, and sasvkit runs no code "
            "from a file; use a safetensors copy or, if you trust the file, save it again with a current torch."
        )
    return torch.load(path, map_location="cpu", weights_only=True, mmap=True)


def read_tensors(paths: Iterable[Path]) -> dict[str, Tensor]:
    """All tensors by name. They are mapped from the files, so only those that are used take memory."""
    tensors: dict[str, Tensor] = {}
    for path in paths:
        try:
            tensors.update(_read_file(path))
        except pickle.UnpicklingError:
            raise SasvkitError(
                f"{path} holds something other than plain tensors, and sasvkit runs no code from a file; "
                "download the model again, or use a safetensors copy of it."
            ) from None
        except SasvkitError, PermissionError, MemoryError:
            raise
        except Exception as error:  # a damaged file can make the readers raise almost anything
            reason = shorten(str(error).partition("\n")[0], 100) or type(error).__name__
            raise SasvkitError(
                f"{path} is damaged or cut short ({reason}); delete it and download the model again."
            ) from None
    return tensors
