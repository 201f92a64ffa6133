"""Spoofing-aware speaker verification, from corpus to decision.

>>> system = sasvkit.load("exp")
>>> system.verify("test.wav", enroll=["a.wav", "b.wav"]).accepted
"""

import os
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sasvkit.base.errors import AudioError, SasvkitError

if TYPE_CHECKING:
    from sasvkit.system.decision import Decision
    from sasvkit.system.detection import Detection
    from sasvkit.system.identification import Identification
    from sasvkit.system.recordings import Excerpt, Unusable
    from sasvkit.system.system import System

__all__ = [
    "AudioError",
    "Decision",
    "Detection",
    "Excerpt",
    "Identification",
    "SasvkitError",
    "System",
    "Unusable",
    "load",
]
_LAZY = {
    "Decision": "sasvkit.system.decision",
    "Detection": "sasvkit.system.detection",
    "Excerpt": "sasvkit.system.recordings",
    "Identification": "sasvkit.system.identification",
    "System": "sasvkit.system.system",
    "Unusable": "sasvkit.system.recordings",
}


def load(
    source: str | os.PathLike[str] = "exp",
    *,
    device: str = "auto",
    precision: str = "auto",
    backbone: str | Sequence[str] | None = None,
    speakers: str | os.PathLike[str] | None = None,
    allow_code: bool = False,
    keep_pauses: bool = False,
) -> System:
    """Open an experiment or a packed system, by folder or Hugging Face id. Models load when they are first needed.

    A branch from elsewhere that names a Python function runs it only with `allow_code`. With `keep_pauses`, all of the
    audio is heard, with no speech detection.
    """
    from sasvkit.branches.options import ModelOptions
    from sasvkit.system.system import System

    backbones = [backbone] if isinstance(backbone, str | os.PathLike) else backbone or []
    sources = tuple(map(os.fspath, backbones))
    options = ModelOptions(device, precision, backbones=sources, allow_code=allow_code, keep_pauses=keep_pauses)
    return System(source, options, speakers)


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'sasvkit' has no attribute '{name}'")
