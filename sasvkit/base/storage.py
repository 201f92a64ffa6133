"""Files that are whole or absent: atomic writes, locks and digests."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError

_TEMPORARY = re.compile(r"\.[0-9a-f]{32}\.tmp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` only if the block succeeds."""
    if path.is_dir():
        raise SasvkitError(f"{path} is a folder; give a file name.")
    if path.exists() and not path.is_file():  # /dev/stdout or a named pipe
        yield path
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as temporary:
        shutil.copyfile(source, temporary)


def sweep(folder: Path) -> None:
    """Delete what killed writers left behind. Nobody else may be writing to `folder`."""
    for path in folder.glob(".*.tmp"):
        if _TEMPORARY.fullmatch(path.name):
            path.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, job: str = "", wait: bool = True) -> Iterator[None]:
    """Be the only writer of `folder`, or, with `job`, the only process doing that job in it."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / (f".{job}.lock" if job else ".lock"))
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        if not wait:
            raise SasvkitError(f"another process is writing {folder}; wait for it to end, or stop it.") from None
        log(f"Waiting for another process that is writing {folder}")
        lock.acquire()
    try:
        if not job:
            sweep(folder)
        yield
    finally:
        lock.release()


def require_space(folder: Path, size: float, remedy: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise SasvkitError(f"{folder} needs {size / 1e9:.1f} GB and has {free / 1e9:.1f} GB free; {remedy}.")


def digest(*parts: Any) -> str:
    """A short hash of arrays and JSON values."""
    state = hashlib.sha256()
    for part in parts:
        state.update(part.tobytes() if isinstance(part, np.ndarray) else json.dumps(part, sort_keys=True).encode())
    return state.hexdigest()[:24]


def file_digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
