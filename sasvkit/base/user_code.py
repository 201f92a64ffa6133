"""Finds and imports a user's Python code, named as `module:name` or `file.py:name`.

Whether the code may run is for the caller to decide; see branches/pretrained/trust.py.
"""

import importlib
import importlib.util
import os
import re
import sys
import traceback
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import reduce
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from sasvkit.base.errors import SasvkitError, shorten

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"
_NAME = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<attribute>[^\W\d][\w.]*)")


def split_name(name: str) -> tuple[str, str] | None:
    """The module or file, and the name within it; None if `name` is not written as code is."""
    match = _NAME.fullmatch(name)
    return (match["module"], match["attribute"]) if match else None


def anchored_name(name: str, folder: Path) -> str:
    """The same code by its file's absolute path, if that is found from `folder`."""
    parts = split_name(name)
    if parts is None:
        return name
    module, attribute = parts
    file = folder / os.path.expanduser(module if module.endswith(".py") else f"{module}.py")
    return f"{os.path.abspath(file)}:{attribute}" if os.path.isfile(file) else name


def _place_of(error: BaseException, name: str) -> str:
    """The last line that ran in the named module, or else anywhere outside sasvkit."""
    module = Path(name.rpartition(":")[0].removesuffix(".py")).name.rpartition(".")[2]
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).stem == module]
    frame = (own or frames)[-1]
    is_worth_naming = own or not frame.filename.startswith(("<", _PACKAGE))
    return f" at {frame.filename}:{frame.lineno}" if is_worth_naming else ""


@contextmanager
def users_code(name: str) -> Iterator[None]:
    """A failure becomes a message that points at the line. What the code prints must not mix with our results."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except SasvkitError, MemoryError:
        raise
    except (Exception, SystemExit) as error:  # an exit with status 0 would read as an acceptance
        place = _place_of(error, name)
        raise SasvkitError(f"{name} failed{place} ({type(error).__name__}: {shorten(str(error))}).") from error


def module_file(module: str, origin: str | None = None, last_places: Sequence[Path] = ()) -> Path:
    """A module is looked for in the folder that it first came from, then in this one, and then as Python does."""
    if module.endswith(".py"):
        if Path(module).is_absolute():
            origin = str(Path(module).parent)
        module = Path(module).stem
    folders = [*filter(None, [origin]), str(Path.cwd()), *sys.path, *map(str, last_places)]
    importlib.invalidate_caches()
    spec = None
    for part in module.split("."):  # nothing is imported yet, so no code runs
        spec = PathFinder.find_spec(part, folders) if spec else _top_spec(part, folders)
        if spec is None:
            break
        folders = list(spec.submodule_search_locations or [])
    if spec is None or spec.origin is None or not Path(spec.origin).is_file():
        raise SasvkitError(f"the module {module} is not found; put it in this folder or on PYTHONPATH, or install it.")
    return Path(spec.origin)


def _top_spec(name: str, folders: list[str]) -> Any:
    return PathFinder.find_spec(name, folders) or importlib.util.find_spec(name)  # the second knows editable installs


def search_folder(module: str, file: Path) -> Path:
    """The folder in which Python must look to import the module."""
    depth = 0 if module.endswith(".py") else module.count(".")
    return file.parents[depth + (file.stem == "__init__")]


def _import(module: str, file: Path) -> ModuleType:
    folder = str(search_folder(module, file))
    if folder not in sys.path:
        sys.path.append(folder)  # it stays, since the code may import its neighbours when it is called
    if file.stem == "__init__" or ("." in module and not module.endswith(".py")):
        return importlib.import_module(module)
    # Under a name of its own, since two branches may each have a file such as model.py.
    spec = importlib.util.spec_from_file_location(f"{file.stem}_{uuid.uuid4().hex}", file)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def load(name: str, origin: str | None = None, last_places: Sequence[Path] = ()) -> Any:
    """Run the module, and return what `name` stands for in it."""
    parts = split_name(name)
    assert parts is not None
    module, attribute = parts
    file = module_file(module, origin, last_places)
    with users_code(name):
        return reduce(getattr, attribute.split("."), _import(module, file))
