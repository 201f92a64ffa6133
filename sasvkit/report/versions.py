"""The versions and commits of the code that is running. No library is imported to ask it."""

import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path

LIBRARIES = ("torch", "transformers", "onnxruntime", "numpy", "scipy")
PACKAGE = Path(__file__).parents[1]
GIT_SECONDS = 10


def _git(folder: Path, *arguments: str) -> str | None:
    """None if there is no git, or it fails. It takes no lock and starts no monitor that a repository names."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, timeout=GIT_SECONDS)
    except OSError, subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout.decode(errors="replace").strip()


def commit_of(folder: Path) -> str | None:
    """The commit of the repository that holds a folder."""
    commit = _git(folder, "rev-parse", "HEAD")
    if commit and _git(folder, "status", "--porcelain", "--untracked-files=no"):
        return f"{commit} with uncommitted changes"
    return commit


def _own_commit() -> str | None:
    """A copy that is installed inside someone else's repository is not part of it."""
    if _git(PACKAGE, "ls-files", "__init__.py"):
        return commit_of(PACKAGE)
    try:
        source = metadata.distribution("sasvkit").read_text("direct_url.json")  # pip's record of a git install
    except metadata.PackageNotFoundError:
        return None
    return json.loads(source or "{}").get("vcs_info", {}).get("commit_id")


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "not installed"


def versions() -> dict[str, str]:
    own_commit = _own_commit()
    found = {"sasvkit": _version("sasvkit"), "sasvkit's commit": own_commit or "unknown"}
    working_commit = commit_of(Path())
    if working_commit not in (None, own_commit):
        found["the working folder's commit"] = str(working_commit)
    return found | {"Python": platform.python_version()} | {name: _version(name) for name in LIBRARIES}
