"""Reads the tensors of a checkpoint's files, without running any code that they hold."""

import pickle
import zipfile
from collections.abc import Iterable
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from sasvkit.base.errors import SasvkitError, shorten


def _read_file(path: Path) -> dict[str, Tensor]:
    if path.suffix == ".safetensors":
        return load_file(path)
    # Files from before torch 1.6 are not zip archives, and cannot be mapped.
    return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))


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
        except (PermissionError, MemoryError):
            raise
        except Exception as error:  # a damaged file can make the readers raise almost anything
            reason = shorten(str(error).partition("\n")[0], 100) or type(error).__name__
            raise SasvkitError(
                f"{path} is damaged or cut short ({reason}); delete it and download the model again."
            ) from None
    return tensors
