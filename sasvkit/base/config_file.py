"""From YAML files and `--set` to a checked Config, and back."""

import copy
import difflib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from sasvkit.base.config import CLASS_KEYS, TASK_DEFAULTS, Config, CorpusConfig
from sasvkit.base.errors import SasvkitError, shorten
from sasvkit.base.limits import MAX_CONFIG_CHARACTERS
from sasvkit.base.user_code import anchored_name

Layer = dict[str, Any]  # the contents of one file, or one --set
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
    except yaml.YAMLError, ValueError, RecursionError:
        raise SasvkitError(f"{source} is not YAML in UTF-8; save it as such.") from None


def _dump(values: dict[str, Any]) -> str:
    unshared = json.loads(json.dumps(values, default=str))  # or YAML would write anchors for equal parts
    return yaml.safe_dump(unshared, sort_keys=False, allow_unicode=True)


def find_config(path: Path, folder: Path = Path()) -> Path:
    """The file at `path` from `folder`, or else the bundled recipe of that name."""
    for place in (folder, *RECIPE_FOLDERS):
        if (place / path).exists() and not (place / path).is_dir():
            return place / path
    raise SasvkitError(f"the config {path} does not exist, here or among the bundled recipes; check the path.")


def _find_models_beside(layer: Layer, folder: Path) -> None:
    """A pretrained model's file, or a function's, may be named from the folder of the config."""
    for sections in (layer, *(layer.get(task) for task in TASK_DEFAULTS)):
        section = sections.get("pretrained") if isinstance(sections, dict) else None
        model = section.get("model") if isinstance(section, dict) else None
        if section and isinstance(model, str) and os.path.exists(folder / re.sub(r"(?<=\.py):.*", "", model)):
            section["model"] = os.path.abspath(folder / model)


def _anchor_corpora(layer: Layer, folder: Path) -> None:
    """Make the paths in `corpora` absolute, starting from `folder`."""
    for sections in (layer, *(layer.get(task) for task in TASK_DEFAULTS)):
        corpora = sections.get("corpora") if isinstance(sections, dict) else None
        for corpus in corpora.values() if isinstance(corpora, dict) else []:
            for key in ("path", "audio"):
                if isinstance(corpus, dict) and corpus.get(key):
                    corpus[key] = os.path.abspath(folder / os.path.expanduser(str(corpus[key])))


def _anchor_classes_and_start(layer: Layer, folder: Path) -> None:
    """Make the paths of own classes and of `training.init_from` absolute, if they are found from `folder`."""
    for sections in (layer, *(layer.get(task) for task in TASK_DEFAULTS)):
        for name, key in (*CLASS_KEYS, ("training", "init_from")):
            section = sections.get(name) if isinstance(sections, dict) else None
            value = section.get(key) if isinstance(section, dict) else None
            if not section or not value or not isinstance(value, str):
                continue
            path = folder / os.path.expanduser(value)
            if key != "init_from":
                section[key] = anchored_name(value, folder)
            elif os.path.isdir(path):
                section[key] = os.path.abspath(path)


def _read_layers(path: Path, children: tuple[Path, ...] = ()) -> list[Layer]:
    """A file's contents, after those of the files that it builds on."""
    if path.resolve() in children:
        raise SasvkitError(f"{path} is its own base; remove the loop.")
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CONFIG_CHARACTERS + 1)
    except UnicodeDecodeError:
        raise SasvkitError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    if len(text) > MAX_CONFIG_CHARACTERS:
        raise SasvkitError(f"{path} is longer than {MAX_CONFIG_CHARACTERS:,} characters, so it is no config.")
    layer = _parse(text, path) or {}
    if not isinstance(layer, dict):
        raise SasvkitError(f"{path} must hold `key: value` lines, such as `training: {{epochs: 2}}`.")
    _find_models_beside(layer, path.parent)
    _anchor_corpora(layer, path.parent)
    _anchor_classes_and_start(layer, path.parent)
    base = layer.pop("base", None)
    if base is None:
        return [layer]
    base_path = find_config(Path(str(base)), path.parent)
    return [*_read_layers(base_path, (*children, path.resolve())), layer]


def _assignment_layer(text: str) -> Layer:
    key, equals, value = text.partition("=")
    if not equals:
        raise SasvkitError(f"--set {text}: write key=value, such as training.epochs=2.")
    layer = _parse(value, f"--set {key}")
    for part in reversed(key.strip().split(".")):
        layer = {part: layer}
    return layer


def with_anchored_paths(assignment: str) -> str:
    """The same `--set`, with the paths of corpora, own classes and `init_from` made to hold from any folder."""
    layer = _assignment_layer(assignment)
    _anchor_corpora(layer, Path())
    _anchor_classes_and_start(layer, Path())
    if layer == _assignment_layer(assignment):
        return assignment
    [(key, value)] = layer.items()
    return f"{key}={json.dumps(value, ensure_ascii=False, default=str)}"


def _is_same_class(first: object, second: object) -> bool:
    """Only the classes' own names count, since one file can be named in several ways."""
    return str(first).rpartition(":")[2] == str(second).rpartition(":")[2]


def _merge(base: Layer, update: Layer) -> Layer:
    """Sections are merged key by key. An empty one replaces what was there."""
    merged = dict(base)
    for _, key in CLASS_KEYS:
        if key in update and key in base and not _is_same_class(base[key], update[key]):
            merged.pop(f"{key}_settings", None)  # one class's settings mean nothing to another
    for key, value in update.items():
        is_section = isinstance(value, dict) and value and isinstance(merged.get(key), dict)
        if is_section and key == "pretrained" and "model" in value:
            # One model's front end, revision or label would give wrong scores with another model.
            is_section = merged[key].get("model") in (None, value["model"])
        merged[key] = _merge(merged[key], value) if is_section else value
    return merged


def flatten(layer: Layer, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value with its dotted key."""
    for key, value in layer.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _names_a_model(layer: Layer) -> bool:
    """Such a layer makes `_merge` drop the settings of the model or class before it."""
    names = ("pretrained.model", *(f"{section}.{key}" for section, key in CLASS_KEYS))
    return any(key.endswith(names) for key, _ in flatten(layer))


def _nearest_key(key: str) -> str:
    settings = [name for name, _ in flatten(Config(task="asv").model_dump())]
    sections = sorted({name.rpartition(".")[0] for name in settings} - {""})
    corpus_name = key.split(".")[1] if key.startswith("corpora.") else "NAME"
    corpus_keys = [f"corpora.{corpus_name}.{name}" for name in CorpusConfig.model_fields]
    known = [*settings, *sections, *TASK_DEFAULTS, "corpora", *corpus_keys]
    in_another_section = [name for name in known if name.split(".")[-1] == key.split(".")[-1]]
    return difflib.get_close_matches(key, in_another_section or known, n=1, cutoff=0)[0]


def _explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return f"unknown key {key}; did you mean {_nearest_key(key)}?"
    reason = problem["msg"].removeprefix("Value error, ")
    if not isinstance(problem["input"], dict | list):
        reason += f", not {shorten(repr(problem['input']))}"
    return f"{key}: {reason}." if key else f"{reason}."


@dataclass(frozen=True)
class Settings:
    """The settings of all tasks, in layers of which the later ones win. `source` names them in messages."""

    layers: tuple[Layer, ...] = ()
    source: str = "the defaults"

    @classmethod
    def read(cls, path: Path) -> Settings:
        return cls(tuple(_read_layers(find_config(path))), str(path))

    def with_layer(self, layer: Layer) -> Settings:
        return Settings((*self.layers, layer), self.source)

    def with_assignments(self, assignments: Sequence[str]) -> Settings:
        if not assignments:
            return self
        source = f"{self.source.removesuffix(' with --set')} with --set" if self.layers else "--set"
        names_first = sorted(map(_assignment_layer, assignments), key=lambda layer: not _names_a_model(layer))
        return Settings((*self.layers, *names_first), source)

    def over(self, defaults: Layer) -> Settings:
        return Settings((defaults, *self.layers), self.source)

    def seen_from(self, folder: Path) -> Settings:
        """The same, with the own classes and the starting branches that are found from `folder` named absolutely."""
        layers = copy.deepcopy(self.layers)
        for layer in layers:
            _anchor_classes_and_start(layer, folder)
        return Settings(layers, self.source)

    def _merged(self, task: str) -> Layer:
        """The task's defaults, then each layer's common sections and its own ones for the task."""
        merged = TASK_DEFAULTS[task]
        for layer in self.layers:
            common = {key: value for key, value in layer.items() if key not in TASK_DEFAULTS}
            own = layer.get(task) or {}
            if not isinstance(own, dict):
                example = f"{task}: {{training: {{epochs: 2}}}}"
                raise SasvkitError(f"{self.source}: {task} must hold sections, such as `{example}`.")
            merged = _merge(_merge(merged, common), own)
        return merged

    def _validated(self, task: str) -> Config:
        try:
            return Config.model_validate({**self._merged(task), "task": task})
        except ValidationError as error:
            raise SasvkitError(f"{self.source}: {_explain(error)}") from None

    def config(self, task: str) -> Config:
        for other in TASK_DEFAULTS:  # so that a typo in the CM's section shows before ASV has trained for days
            if any(other in layer for layer in self.layers):
                self._validated(other)
        return self._validated(task)

    def text(self) -> str:
        """One YAML file that gives the same configs, and needs no other file."""
        return _dump({task: self._merged(task) for task in TASK_DEFAULTS})


def load_config(task: str, path: Path | None = None, assignments: Sequence[str] = ()) -> Config:
    settings = Settings.read(path) if path else Settings()
    return settings.with_assignments(assignments).config(task)


def load_saved_config(path: Path) -> Config:
    """A branch's config.yaml, which names its task."""
    layers = _read_layers(path)
    task = layers[-1].get("task")
    if not isinstance(task, str) or task not in TASK_DEFAULTS:
        raise SasvkitError(f"{path} names no task; restore the file.")
    return Settings(tuple(layers), str(path)).config(task)


def dump_config(config: Config) -> str:
    return _dump(config.model_dump(mode="json"))


def setting(config: Config, key: str) -> Any:
    """The value under a dotted key."""
    value = config.model_dump(mode="json")
    for part in key.split("."):
        if not isinstance(value, dict) or part not in value:
            raise SasvkitError(f"unknown key {key}; `sasvkit config` lists them all.")
        value = value[part]
    return value
