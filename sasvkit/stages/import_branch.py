"""`import-branch`: makes a branch of what another system has produced."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import Task
from sasvkit.base.storage import locked
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.kinds import open_branch, remove_branch
from sasvkit.branches.stored_lists import StoredLists


def _refuse_existing(folder: BranchFolder, overwrite: bool) -> None:
    if (open_branch(folder.path) or folder.training_began) and not overwrite:
        raise SasvkitError(f"{folder.path} exists; use another name, or add --overwrite.")


@contextmanager
def _replacing_branch(folder: BranchFolder, overwrite: bool) -> Iterator[None]:
    """Hold the folder, emptied of any earlier branch."""
    with locked(folder.path, wait=False):
        _refuse_existing(folder, overwrite)
        remove_branch(folder.path)
        folder.checkpoint_path.unlink(missing_ok=True)
        folder.speakers_path.unlink(missing_ok=True)
        yield


def import_lists(
    folder: BranchFolder, task: Task, arks: Sequence[Path], lists: Sequence[Path], columns: str | None, overwrite: bool
) -> None:
    stored = StoredLists.read(task, arks, lists, columns)
    with _replacing_branch(folder, overwrite):
        stored.write(folder.path)
