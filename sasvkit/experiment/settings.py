"""The settings that an experiment and its branches keep, so that a later plain command continues them."""

from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.config import Config
from sasvkit.base.config_file import Settings, flatten, load_saved_config
from sasvkit.base.errors import first_few
from sasvkit.base.records import CheckpointRecord, SettingsRecord
from sasvkit.base.storage import write_text
from sasvkit.branches.folder import BranchFolder


@dataclass(frozen=True)
class StoredSettings:
    """What `run.sh` last used for the experiment in `folder`."""

    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / "settings.yaml"

    @property
    def origin(self) -> SettingsRecord | None:
        return SettingsRecord.read(self.folder / "settings.json")

    def read(self) -> Settings | None:
        return Settings.read(self.path.absolute()) if self.path.is_file() else None

    def write(self, settings: Settings, origin: SettingsRecord) -> None:
        write_text(self.path, settings.text())
        origin.write(self.folder / "settings.json")


def own_config(folder: BranchFolder) -> Config | None:
    """The config that a branch is being trained with, or was trained with."""
    if not folder.training_began:
        return None
    config = load_saved_config(folder.config_path)
    config.runtime.device = "auto"  # that run may have been on another machine
    if not folder.checkpoint_path.is_file():
        return config
    # While a finished branch is trained again, config.yaml still describes its old weights.
    running = CheckpointRecord.read_header(folder.checkpoint_path).identity.config
    return Config.model_validate(config.model_dump() | running)


def config_changes(stored: Config, wanted: Config) -> str:
    """The settings that would make training produce something else; empty if there are none."""
    old, new = dict(flatten(stored.identity())), dict(flatten(wanted.identity()))
    return first_few(f"{key} was {old.get(key)}" for key in new | old if old.get(key) != new.get(key))
