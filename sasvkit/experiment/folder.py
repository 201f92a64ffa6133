"""The experiment folder: its branches, its choices, and the names under which sets and lists are stored."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from sasvkit.base.errors import SasvkitError
from sasvkit.base.hub import fetch
from sasvkit.base.records import Choices, PackRecord, Pointer, SetNames
from sasvkit.base.storage import locked
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import Branch
from sasvkit.branches.kinds import open_branch

DATA_ROOT = Path("data")
RESERVED_NAMES = ("fusion", "report", "cache", "log", "onnx", "speakers")
PACK_RECORD = "pack.json"


def check_branch_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w-]*", name) or name in RESERVED_NAMES:
        raise SasvkitError(
            f"'{name}' cannot name a branch; use letters, digits, - and _, and none of {', '.join(RESERVED_NAMES)}."
        )


@dataclass(frozen=True)
class Experiment:
    root: Path

    @classmethod
    def open(cls, source: str | os.PathLike[str]) -> Experiment:
        """A folder, or a packed system on the Hugging Face hub."""
        name = os.fspath(source)
        if Path(name).is_dir():
            return cls(Path(name))
        if name.count("/") != 1 or Path(name).parent.is_dir():
            raise SasvkitError(f"{name} is not a folder; give an experiment, a pack or a Hugging Face id with --exp.")
        pack = PackRecord.read(fetch(name, None, [PACK_RECORD], [PACK_RECORD]) / PACK_RECORD)
        if pack is None:
            raise SasvkitError(f"{name} has no {PACK_RECORD}; give a system that `sasvkit pack` wrote.")
        files = [PACK_RECORD, *pack.files]
        return cls(fetch(name, None, files, files))

    @property
    def is_writable(self) -> bool:
        return os.access(self.root, os.W_OK)

    @property
    def fusion_folder(self) -> Path:
        return self.root / "fusion"

    @property
    def fusion_path(self) -> Path:
        return self.fusion_folder / "fusion.json"

    @property
    def choices(self) -> Choices:
        """What earlier commands chose, for later ones that do not say."""
        return Choices.read(self.root / "choices.json") or Choices()

    @contextmanager
    def changing_choices(self) -> Iterator[Choices]:
        """Yield the choices, and store them if the block has changed them."""
        with locked(self.root, "choices"):
            choices = self.choices
            yield choices
            if choices != self.choices:
                choices.write(self.root / "choices.json")

    def branch_folder(self, name: str) -> BranchFolder:
        check_branch_name(name)
        return BranchFolder(self.root / name)

    def branch_folders(self) -> list[BranchFolder]:
        """The folders of all branches, finished or not."""
        folders = map(BranchFolder, sorted(self.root.glob("[!.]*/")))
        return [folder for folder in folders if folder.training_began or open_branch(folder.path)]

    def find_branch(self, name: str) -> Branch | None:
        """None unless the branch is finished."""
        return open_branch(self.branch_folder(name).path)

    def branch(self, name: str) -> Branch:
        branch = self.find_branch(name)
        if branch is None:
            folder = self.branch_folder(name)
            remedy = f"`sasvkit train-branch --branch {name}` (stage 3)"
            if folder.training_began:
                raise SasvkitError(f"the branch {folder.path} is not finished; repeat its {remedy}.")
            raise SasvkitError(f"the branch {folder.path} does not exist; run {remedy} or `sasvkit import-branch`.")
        return branch

    def finished_branches(self) -> list[Branch]:
        opened = map(open_branch, sorted(self.root.glob("[!.]*/")))
        return [branch for branch in opened if branch]

    def branches(self, names: Sequence[str] | None = None) -> list[Branch]:
        """The named branches, or else all finished ones. There is at least one."""
        found = [self.branch(name) for name in dict.fromkeys(names)] if names else self.finished_branches()
        if not found:
            raise SasvkitError(f"{self.root} holds no finished branch; train or import one (stage 3), or give --exp.")
        return found

    def with_inputs(self, branches: Sequence[Branch]) -> list[Branch]:
        """The branches, after those whose embeddings they read."""
        inputs = {name: self.branch(name) for branch in branches for name in branch.inputs}
        own = {branch.name: branch for branch in branches}
        return list((inputs | own).values())

    def pointer(self, path: Path) -> Pointer:
        """A stored reference that survives moving either the experiment or the whole recipe folder."""
        return os.path.relpath(path.resolve(), self.root.resolve()), str(path.resolve())

    def follow(self, pointer: Pointer) -> Path:
        relative, absolute = pointer
        nearby = Path(os.path.normpath(self.root.resolve() / relative))
        return nearby if nearby.exists() else Path(absolute)

    def _set_names(self) -> SetNames:
        return SetNames.read(self.root / "sets.json") or SetNames()

    def known_name(self, source: Path) -> str | None:
        """The folder name that a data directory or a list has been given, if any."""
        wanted = _named_by(source).resolve()
        for name, pointer in self._set_names().sets.items():
            if self.follow(pointer).resolve() == wanted:
                return name
        return None

    def name_for(self, source: Path) -> str:
        """The folder name for outputs about a data directory or a list. Two sources never share one."""
        with locked(self.root, "names"):
            name = self.known_name(source)
            if name is None:
                names = self._set_names()
                taken = {other for other, pointer in names.sets.items() if self.follow(pointer).exists()}
                name = _free_name(_named_by(source), taken)
                names.sets[name] = self.pointer(_named_by(source))
                names.write(self.root / "sets.json")
            return name


def _named_by(source: Path) -> Path:
    """A set's own trial list goes by the name of the set."""
    source = source.absolute()
    return source.parent if source.name == "trials" and _is_in_a_set(source) else source


def _is_in_a_set(path: Path) -> bool:
    return path.is_file() and (path.parent / "wav.scp").is_file()


def _free_name(source: Path, taken: set[str]) -> str:
    if source.is_dir():
        stem = Path(os.path.normpath(source)).name
    else:
        stem = f"{source.parent.name}-{source.stem}" if _is_in_a_set(source) else source.stem
        # A list never takes the name of a set, even of one that is not scored yet.
        taken = {*taken, "train", "dev", "eval", *(path.name for path in DATA_ROOT.glob("*/"))}
    stem = re.sub(r"[^\w-]", "_", stem)
    name, number = stem, 1
    while name in taken:
        number += 1
        name = f"{stem}-{number}"
    return name
