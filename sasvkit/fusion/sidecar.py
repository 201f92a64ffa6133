"""The fusion behind a plain score file is stored beside it, where `evaluate` finds the threshold."""

from pathlib import Path

from sasvkit.base.records import FusionSidecar
from sasvkit.base.storage import file_digest
from sasvkit.fusion.fitted import Fusion


def sidecar_path(scores: Path) -> Path:
    return scores.with_name(f"{scores.name}.fusion.json")


def write_sidecar(scores: Path, fusion: Fusion) -> None:
    FusionSidecar(**dict(fusion), scores=file_digest(scores)).write(sidecar_path(scores))


def fusion_beside(scores: Path) -> Fusion | None:
    """The fusion that made exactly this file, if it is known."""
    sidecar = FusionSidecar.read(sidecar_path(scores))
    if sidecar is None or sidecar.scores != file_digest(scores):
        return None
    return Fusion.model_validate(sidecar.model_dump())
