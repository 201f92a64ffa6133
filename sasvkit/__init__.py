"""Spoofing-aware speaker verification, from corpus to decision.

>>> system = sasvkit.load("exp")
>>> system.verify("test.wav", enroll=["a.wav", "b.wav"]).accepted
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sasvkit.errors import AudioError, SasvkitError

if TYPE_CHECKING:
    from sasvkit.scoring.decision import Decision
    from sasvkit.scoring.system import System

__all__ = ["AudioError", "Decision", "SasvkitError", "System", "load"]
_LAZY = {"Decision": "sasvkit.scoring.decision", "System": "sasvkit.scoring.system"}


def load(
    source: str | os.PathLike[str] = "exp",
    *,
    device: str = "auto",
    precision: str = "auto",
    backbone: str | None = None,
    speakers: str | os.PathLike[str] | None = None,
) -> "System":
    """Open an experiment or a packed system, by folder or Hugging Face id. Models load when they are first needed."""
    from sasvkit.scoring.options import ModelOptions
    from sasvkit.scoring.system import System

    return System(source, ModelOptions(device, precision, backbone=backbone), speakers)


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'sasvkit' has no attribute '{name}'")
