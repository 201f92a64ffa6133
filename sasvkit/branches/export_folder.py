"""An experiment's export: ONNX graphs, and for each branch a manifest that names its own. It needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sasvkit.base.records import ExportRecord
from sasvkit.branches.interface import Branch

SPEECH_MODEL = "speech.onnx"
SPEECH_LICENCE = "speech.LICENSE"


@dataclass(frozen=True)
class ExportFolder:
    path: Path

    @classmethod
    def of(cls, branch: Branch) -> ExportFolder:
        return cls(branch.folder.parent / "onnx")

    def manifest_path(self, branch: Branch) -> Path:
        return self.path / f"branch-{branch.digest}.safetensors"

    def manifest(self, branch: Branch) -> ExportRecord | None:
        """None unless the branch as it is now has been exported, and all its graphs are there."""
        path = self.manifest_path(branch)
        if not path.is_file():
            return None
        record = ExportRecord.read_header(path)
        return record if all((self.path / graph).is_file() for graph in record.graphs) else None

    def has_graphs(self, branch: Branch) -> bool:
        record = self.manifest(branch)
        return bool(record and record.graphs)

    def write_manifest(self, branch: Branch, record: ExportRecord, prompts: Mapping[int, list[np.ndarray]]) -> None:
        """`prompts` has the prepared prompts that some of the record's graphs take after their rows."""
        arrays = {f"{graph}.{number}": part for graph, parts in prompts.items() for number, part in enumerate(parts)}
        record.write_with_arrays(self.manifest_path(branch), arrays)

    def prompts(self, branch: Branch) -> dict[int, list[np.ndarray]]:
        _, arrays = ExportRecord.read_with_arrays(self.manifest_path(branch))
        prompts: dict[int, list[np.ndarray]] = {}
        for name in sorted(arrays):
            prompts.setdefault(int(name.partition(".")[0]), []).append(arrays[name])
        return prompts

    def files(self, branches: list[Branch]) -> list[Path]:
        """All that serves those of the branches that are exported."""
        paths = [path for path in (self.path / SPEECH_MODEL, self.path / SPEECH_LICENCE) if path.is_file()]
        for branch in branches:
            if record := self.manifest(branch):
                paths += [self.manifest_path(branch), *(self.path / graph for graph in record.graphs)]
        return sorted(set(paths))
