"""From YAML files and `--set` to a checked Config, and back."""

import difflib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from sasvkit.base.config import TASK_DEFAULTS, Config
from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.limits import MAX_CONFIG_CHARACTERS

Settings = dict[str, Any]
_PACKAGE = Path(__file__).parents[1]
RECIPE_FOLDERS = (_PACKAGE / "recipes", _PACKAGE.parent / "recipes")  # in a wheel, in a checkout


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which silently drops a whole section."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _parse(text: str, source: object) -> Any:
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SasvkitError(f"{source}{line}: {error.problem}; mend the YAML (indent with spaces).") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise SasvkitError(f"{source} is not YAML in UTF-8; save it as such.") from None


def _find(path: Path, folder: Path) -> Path:
    for candidate in (folder / path, *(recipes / path for recipes in RECIPE_FOLDERS)):
        if candidate.exists() and not candidate.is_dir():
            return candidate
    raise SasvkitError(f"the config {path} does not exist, here or among the bundled recipes; check the path.")


def _read(path: Path, children: tuple[Path, ...] = ()) -> list[Settings]:
    """A file's settings, after those of the files that it builds on."""
    if path.resolve() in children:
        raise SasvkitError(f"{path} is its own base; remove the loop.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise SasvkitError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    if len(text) > MAX_CONFIG_CHARACTERS:
        raise SasvkitError(f"{path} is longer than {MAX_CONFIG_CHARACTERS:,} characters, so it is no config.")
    settings = _parse(text, path) or {}
    if not isinstance(settings, dict):
        raise SasvkitError(f"{path} must hold `key: value` lines, such as `training: {{epochs: 2}}`.")
    base = settings.pop("base", None)
    inherited = [] if base is None else _read(_find(Path(str(base)), path.parent), (*children, path.resolve()))
    return [*inherited, settings]


def _merge(base: Settings, update: Settings) -> Settings:
    merged = dict(base)
    for key, value in update.items():
        nested = isinstance(value, dict) and value and isinstance(merged.get(key), dict)
        merged[key] = _merge(merged[key], value) if nested else value
    return merged


def _assignment(text: str) -> Settings:
    key, equals, value = text.partition("=")
    if not equals:
        raise SasvkitError(f"--set {text}: write key=value, such as training.epochs=2.")
    settings = _parse(value, f"--set {key}")
    for part in reversed(key.strip().split(".")):
        settings = {part: settings}
    return settings


def flatten(settings: Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        keys = [name for name, _ in flatten(Config(task="asv").model_dump())]
        keys += sorted({name.rpartition(".")[0] for name in keys} - {""}) + list(TASK_DEFAULTS)
        same_name = [name for name in keys if name.split(".")[-1] == key.split(".")[-1]]
        nearest = difflib.get_close_matches(key, same_name or keys, n=1, cutoff=0)[0]
        return f"unknown key {key}; did you mean {nearest}?"
    reason = problem["msg"].removeprefix("Value error, ")
    value = problem["input"]
    found = "" if isinstance(value, dict | list) else f", not {shorten(repr(value))}"
    return f"{key + ': ' if key else ''}{reason}{found}."


def _resolve(layers: Sequence[Settings], task: str, source: object) -> Config:
    settings = TASK_DEFAULTS[task]
    for layer in layers:
        own = layer.get(task) or {}
        if not isinstance(own, dict):
            raise SasvkitError(f"{source}: {task} must hold sections, such as `{task}: {{training: {{epochs: 2}}}}`.")
        settings = _merge(_merge(settings, {key: layer[key] for key in layer if key not in TASK_DEFAULTS}), own)
    try:
        return Config.model_validate({**settings, "task": task})
    except ValidationError as error:
        raise SasvkitError(f"{source}: {_explain(error)}") from None


def load_config(task: str, path: Path | None = None, assignments: Sequence[str] = ()) -> Config:
    """Defaults, then each file's common and task sections, then the assignments."""
    layers = (_read(_find(path, Path())) if path else []) + [_assignment(text) for text in assignments]
    source = " with ".join(filter(None, [str(path or ""), "--set" if assignments else ""]))
    for other in TASK_DEFAULTS:  # so that a typo in the CM's section shows before ASV has trained for days
        if other != task and any(other in layer for layer in layers):
            _resolve(layers, other, source)
    return _resolve(layers, task, source)


def load_saved_config(path: Path) -> Config:
    layers = _read(path)
    task = layers[-1].get("task")
    if not isinstance(task, str) or task not in TASK_DEFAULTS:
        raise SasvkitError(f"{path} names no task; restore the file.")
    return _resolve(layers, task, path)


def dump_config(config: Config) -> str:
    return yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def setting(config: Config, key: str) -> Any:
    value = config.model_dump(mode="json")
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            raise SasvkitError(f"unknown key {key}; `sasvkit config` lists them all.")
        value = value[part]
    return value
