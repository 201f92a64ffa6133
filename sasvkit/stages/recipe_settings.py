"""Which settings a run of `run.sh` uses: those that it is given, or else those that the experiment has kept."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.config_file import Settings, find_config, with_anchored_paths
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import RecipeRecord, SettingsRecord
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.kinds import open_branch
from sasvkit.branches.pretrained.sources import absolute_source
from sasvkit.experiment.settings import StoredSettings, own_config

RECIPE_RECORD = ".recipe.json"
FORMAT_1_SETTINGS = ".settings"
PATH_KEYS = ("model.backbone", "pretrained.model")


@dataclass(frozen=True)
class Workdir:
    """The folder that holds data/, and by default exp/."""

    path: Path

    def _format_1_values(self, name: str) -> list[str]:
        """.settings has `name value` lines, which held for all experiments of the folder."""
        path = self.path / FORMAT_1_SETTINGS
        lines = path.read_text(errors="surrogateescape").splitlines() if path.is_file() else []
        pairs = [line.partition(" ") for line in lines]
        return [value for key, _, value in pairs if key == name and value]

    def record(self) -> RecipeRecord:
        stored = RecipeRecord.read(self.path / RECIPE_RECORD)
        if stored:
            return stored
        [corpus] = self._format_1_values("corpus")[:1] or [""]
        [submission] = self._format_1_values("submission")[:1] or ["kaldi"]
        return RecipeRecord(corpus=corpus or None, submission=submission)

    def first_origin(self) -> SettingsRecord:
        """What a new experiment starts from: the config and assignments of the folder's exp/."""
        origin = StoredSettings(self.path / "exp").origin
        if origin:
            return origin
        [config] = self._format_1_values("config")[:1] or [""]
        return SettingsRecord(config=config or None, assignments=[self._format_1_values("set")])

    def write(self, record: RecipeRecord) -> None:
        record.write(self.path / RECIPE_RECORD)


@dataclass
class Chosen:
    settings: Settings
    origin: SettingsRecord


def _with_absolute_path(assignment: str) -> str:
    """The commands run in the recipe's folder, and the user named the path from another."""
    key, equals, value = assignment.partition("=")
    if not key.strip().endswith(PATH_KEYS) or absolute_source(value) == value:
        return assignment
    quoted = absolute_source(value).replace("'", "''")  # as YAML quotes
    return f"{key}{equals}'{quoted}'"


def _from_origin(origin: SettingsRecord, default: Path) -> Settings:
    settings = Settings.read(Path(origin.config) if origin.config else default)
    for assignments in origin.assignments:
        settings = settings.with_assignments(assignments)
    return settings


def _with_branch_configs(settings: Settings, branches: Sequence[BranchFolder]) -> Settings:
    """For an experiment that keeps no settings as a whole, each of its branches still has its own."""
    configs = {folder.name: own_config(folder) for folder in branches}
    for name, config in configs.items():
        if config and name == config.task:
            own = config.model_dump(mode="json", exclude={"task", "runtime", "system"})
            settings = settings.with_layer({name: {section: {} for section in own}})  # so that nothing is merged in
            settings = settings.with_layer({"system": config.system.model_dump(), name: own})
    return settings


def _kept(stored: StoredSettings, origin: SettingsRecord, default: Path, has_results: bool) -> Settings | None:
    """The stored settings, where they and not the config's file are to hold."""
    settings = stored.read()
    if settings is None:
        return None
    try:
        from_file = _from_origin(origin, default)
    except SasvkitError:
        if has_results or not Path(origin.config or default).exists():
            return settings
        raise
    if not has_results:
        return from_file
    if from_file.text() != settings.text():
        name = origin.config or default
        log(f"{name} has changed, but {stored.folder} keeps its settings; to use the file, give it with --config.")
    return settings


def choose_settings(
    stored: StoredSettings,
    branches: Sequence[BranchFolder],
    inherited: SettingsRecord,
    default: Path,
    config: Path | None = None,
    assignments: Sequence[str] = (),
    overwrite: bool = False,
) -> Chosen:
    """A `config` starts afresh, and `assignments` add to what is there.

    Until one of the `branches` has something to lose, the config's file is read again, so that it can be mended.
    """
    has_results = any(open_branch(folder.path) or folder.checkpoint_path.is_file() for folder in branches)
    if config:
        origin = SettingsRecord(config=os.path.abspath(find_config(config)))
        settings = _from_origin(origin, default)
    else:
        origin = (stored.origin or inherited).model_copy(deep=True)
        kept = _kept(stored, origin, default, has_results and not overwrite)
        settings = kept or _with_branch_configs(_from_origin(origin, default), [] if overwrite else branches)
    given = [with_anchored_paths(_with_absolute_path(assignment)) for assignment in assignments]
    if given and origin.assignments[-1:] != [given]:
        origin.assignments.append(given)
    return Chosen(settings.with_assignments(given), origin)
