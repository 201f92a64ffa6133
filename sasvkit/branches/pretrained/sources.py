"""Finds what `--model SOURCE` names: a file, a folder, a model on the Hugging Face hub, or a Python function."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.errors import SasvkitError, first_few
from sasvkit.base.hub import fetch, published_files
from sasvkit.base.user_code import split_name

MODEL_SUFFIXES = (".onnx", ".pth", ".pt")  # of the models that are one file
TRANSFORMERS_CONFIG = "config.json"
AASIST_URL = "https://github.com/clovaai/aasist/raw/main/models/weights/AASIST.pth"
_HUB_PATH = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/.+)?")


@dataclass(frozen=True)
class ModelSource:
    """`path` is the model's file or folder on this machine. A function has none.

    For a model from the hub, `repository` is its id and `revision` the commit that was fetched.
    """

    name: str
    path: Path | None
    repository: str | None = None
    revision: str | None = None


def split_function(name: str) -> tuple[str, str] | None:
    """The module or file and the function of `module:function`; None for any other source."""
    return None if os.path.exists(name) else split_name(name)


def absolute_source(name: str) -> str:
    """The same source, named so that it is found from any folder."""
    function = split_function(name)
    if function and os.path.isfile(function[0]):
        return f"{os.path.abspath(function[0])}:{function[1]}"
    expanded = os.path.expanduser(name)
    return os.path.abspath(expanded) if os.path.exists(expanded) else name


def _only_model_file(place: str, names: list[str]) -> str:
    """Of the files of a folder or a repository, the one that is the model. ONNX is preferred to a checkpoint."""
    for suffix in MODEL_SUFFIXES:
        found = sorted(name for name in names if name.lower().endswith(suffix))
        if len(found) == 1:
            return found[0]
        if found:
            raise SasvkitError(f"{place} holds several models ({first_few(found)}); name one, as {place}/{found[0]}.")
    raise SasvkitError(
        f"{place} holds no ONNX file and no transformers model ({TRANSFORMERS_CONFIG}); "
        "for any other model, write a function and give --model module:function."
    )


def _local(path: Path) -> ModelSource:
    if path.is_dir() and not (path / TRANSFORMERS_CONFIG).is_file():
        path = path / _only_model_file(str(path), os.listdir(path))
    return ModelSource(str(path), path)


def _from_hub(repository: str, file: str | None, revision: str | None) -> ModelSource:
    if file is None:
        names = published_files(repository, revision)
        if TRANSFORMERS_CONFIG not in names:
            file = _only_model_file(repository, names)
    wanted = file or TRANSFORMERS_CONFIG
    folder = fetch(repository, revision, [f"{wanted}*"], [wanted])  # the pattern takes in an ONNX file's `.data`
    commit = folder.name  # the cache names a snapshot after its commit
    if file is None:
        return ModelSource(repository, folder, repository, commit)
    return ModelSource(f"{repository}/{file}", folder / file, repository, commit)


def _is_local(name: str) -> bool:
    return split_function(name) is not None or os.path.exists(name)


def require_findable(name: str) -> None:
    """Refuse what is neither here nor written as a model on the hub is, without using the network."""
    if _is_local(name):
        return
    hub_path = _HUB_PATH.fullmatch(name)
    is_a_file_name = hub_path is None or hub_path["repository"].lower().endswith(MODEL_SUFFIXES)
    if not is_a_file_name and not os.path.isdir(name.partition("/")[0]):
        return
    remedy = "give a file, a folder, a Hugging Face id (owner/name or owner/name/file) or module:function"
    if Path(name).name == "AASIST.pth":
        remedy = f"download it from {AASIST_URL} and give its path (in run.sh, --set cm.pretrained.model=PATH)"
    raise SasvkitError(f"the model {name} does not exist; {remedy}.")


def find_source(name: str, revision: str | None) -> ModelSource:
    require_findable(name)
    if not _is_local(name):
        owner, repository, *file = name.split("/", 2)
        return _from_hub(f"{owner}/{repository}", file[0] if file else None, revision)
    if revision:
        raise SasvkitError(f"{name} is no model on the Hugging Face hub, so it has no revision; leave that out.")
    return ModelSource(name, None) if split_function(name) else _local(Path(name))
