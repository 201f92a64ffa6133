"""The place of a branch in an experiment, whether or not the branch is finished."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class BranchFolder:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def config_path(self) -> Path:
        return self.path / "config.yaml"

    @property
    def weights_path(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoint_path(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def loss_path(self) -> Path:
        """The loss's weights, such as each training speaker's prototype. Packs leave it out."""
        return self.path / "loss.safetensors"

    @property
    def speed_path(self) -> Path:
        return self.path / "speed.json"

    @property
    def speakers_path(self) -> Path:
        """The list of the speakers that the branch was trained on. Packs leave it out."""
        return self.path / "train_speakers"

    @property
    def training_began(self) -> bool:
        return self.config_path.is_file()
