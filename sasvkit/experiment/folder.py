"""The experiment folder: its branches, and the names under which sets and lists are stored."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from sasvkit.base.errors import SasvkitError
from sasvkit.base.hub import fetch
from sasvkit.base.storage import Record, digest, file_digest, locked, read_arrays, read_record, write_record

if TYPE_CHECKING:
    from sasvkit.base.config import Config

DATA_ROOT = Path("data")
RESERVED_NAMES = ("fusion", "report", "cache", "log", "onnx", "speakers")


class StoredBranch:
    """A branch's folder: trained by sasvkit (config.yaml and weights), or imported from another system's output."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.config_path = folder / "config.yaml"
        self.weights_path = folder / "weights.safetensors"
        self.checkpoint_path = folder / "checkpoint.safetensors"
        self.import_path = folder / "imported.json"
        self.imported_embeddings = folder / "imported.ark"
        self.imported_scores = folder / "imported.scores"

    @property
    def imported(self) -> bool:
        return self.import_path.is_file()

    @property
    def finished(self) -> bool:
        return self.weights_path.is_file() or self.imported

    @cached_property
    def record(self) -> Record:
        return read_record(self.import_path) if self.imported else read_arrays(self.weights_path, record_only=True)[1]

    @cached_property
    def config(self) -> "Config":
        from sasvkit.base.config_file import load_saved_config

        return load_saved_config(self.config_path)

    @property
    def task(self) -> str:
        return self.record["task"] if self.finished else self.config.task

    @property
    def inputs(self) -> dict[str, str]:
        """Name → digest of the branches whose embeddings this one was trained on."""
        return dict(self.record.get("inputs", []))

    @property
    def marks(self) -> list[str]:
        """The fingerprints of the backbone's layers that it was trained on."""
        return (self.record.get("backbone") or {}).get("marks", [])

    @property
    def hears_audio(self) -> bool:
        return not self.imported and not self.inputs

    @cached_property
    def digest(self) -> str:
        """Changes whenever the branch would give other outputs."""
        if self.imported:
            return digest(self.record, file_digest(self.imported_embeddings), file_digest(self.imported_scores))
        model, audio = self.config.model, self.config.audio
        return digest(self.task, file_digest(self.weights_path), audio.window, audio.scoring, model.shared_layers)


@dataclass(frozen=True)
class Experiment:
    root: Path

    @classmethod
    def open(cls, source: str | os.PathLike[str]) -> "Experiment":
        """A folder, or a packed system on the Hugging Face hub."""
        name = os.fspath(source)
        if not Path(name).is_dir() and (name.count("/") != 1 or Path(name).parent.is_dir()):
            raise SasvkitError(f"{name} is not a folder; give an experiment, a pack or a Hugging Face id with --exp.")
        if Path(name).is_dir():
            return cls(Path(name))
        files = list(read_record(fetch(name, None, ["pack.json"], ["pack.json"]) / "pack.json").get("files", []))
        if not files:
            raise SasvkitError(f"{name} has no pack.json; give a system that `sasvkit pack` wrote.")
        return cls(fetch(name, None, ["pack.json", *files], ["pack.json", *files]))

    @property
    def fusion_folder(self) -> Path:
        return self.root / "fusion"

    @property
    def fusion_path(self) -> Path:
        return self.fusion_folder / "fusion.json"

    def slot(self, name: str) -> StoredBranch:
        """The place of a branch, which need not exist yet."""
        if not re.fullmatch(r"\w[\w-]*", name) or name in RESERVED_NAMES:
            raise SasvkitError(
                f"'{name}' cannot name a branch; use letters, digits, - and _, and none of {', '.join(RESERVED_NAMES)}."
            )
        return StoredBranch(self.root / name)

    def branch(self, name: str) -> StoredBranch:
        branch = self.slot(name)
        if not branch.finished:
            state = "is not finished; repeat its" if branch.config_path.is_file() else "does not exist; run"
            raise SasvkitError(f"the branch {branch.folder} {state} `sasvkit train-branch --branch {name}` (stage 3).")
        return branch

    def all_branches(self) -> list[StoredBranch]:
        branches = map(StoredBranch, sorted(self.root.glob("[!.]*/")))
        return [branch for branch in branches if branch.finished or branch.config_path.is_file()]

    def branches(self, names: list[str] | None = None) -> list[StoredBranch]:
        """The named branches, or else all finished ones."""
        if names:
            return [self.branch(name) for name in dict.fromkeys(names)]
        if found := [branch for branch in self.all_branches() if branch.finished]:
            return found
        raise SasvkitError(f"{self.root} holds no finished branch; run `sasvkit train-branch` (stage 3) or give --exp.")

    def with_inputs(self, branches: Sequence[StoredBranch]) -> list[StoredBranch]:
        """The branches, and those whose embeddings they read."""
        own = {branch.name: branch for branch in branches}
        return list(({name: self.branch(name) for branch in branches for name in branch.inputs} | own).values())

    def pointer(self, path: Path) -> list[str]:
        """A stored reference that survives moving either the experiment or the whole recipe folder."""
        return [os.path.relpath(path.resolve(), self.root.resolve()), str(path.resolve())]

    def follow(self, pointer: list[str]) -> Path:
        nearby = Path(os.path.normpath(self.root.resolve() / pointer[0]))
        return nearby if nearby.exists() else Path(pointer[1])

    def name_for(self, source: Path) -> str:
        """The folder name for outputs about a data directory or a list. Two sources never share one."""
        source = source.absolute()
        in_set = source.is_file() and (source.parent / "wav.scp").is_file()
        if in_set and source.name == "trials":
            return self.name_for(source.parent)
        stem = Path(os.path.normpath(source)).name if source.is_dir() else source.stem
        stem = re.sub(r"[^\w-]", "_", f"{source.parent.name}-{stem}" if in_set else stem)
        with locked(self.root, "names"):
            claims = read_record(self.root / "sets.json").get("sets", {})
            owners = {name: self.follow(pointer) for name, pointer in claims.items()}
            for name, owner in owners.items():
                if owner.resolve() == source.resolve():
                    return name
            taken = {name for name, owner in owners.items() if owner.exists()}
            if not source.is_dir():
                taken |= {"train", "dev", "eval", *(path.name for path in DATA_ROOT.glob("*/"))}
            names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            name = next(name for name in names if name not in taken)
            write_record(self.root / "sets.json", {"sets": {**claims, name: self.pointer(source)}})
            return name
