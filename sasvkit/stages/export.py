"""`export`: all that a system needs to run in int8, without torch, the hub or the backbone's files."""

from collections.abc import Sequence
from pathlib import Path

from sasvkit.audio import speech
from sasvkit.base.console import log
from sasvkit.base.records import PackRecord
from sasvkit.base.storage import copy_file, file_digest, locked, write_text
from sasvkit.branches.export_folder import SPEECH_LICENCE, SPEECH_MODEL, ExportFolder
from sasvkit.branches.interface import Branch
from sasvkit.branches.options import ModelOptions
from sasvkit.branches.pretrained.function import FunctionBranch
from sasvkit.experiment.folder import PACK_RECORD, Experiment


def _delete_unused(folder: ExportFolder, used: list[Path]) -> None:
    """The graphs of branches that have been trained again would otherwise pile up."""
    for path in {*folder.path.glob("*.onnx"), *folder.path.glob("*.safetensors")} - set(used):
        path.unlink()


def _add_to_pack(experiment: Experiment, folder: ExportFolder, used: list[Path]) -> None:
    """A pack on the hub is downloaded by its list of files."""
    pack = PackRecord.read(experiment.root / PACK_RECORD)
    if pack:
        others = {name: value for name, value in pack.files.items() if Path(name).parts[0] != folder.path.name}
        pack.files = others | {path.relative_to(experiment.root).as_posix(): file_digest(path) for path in used}
        pack.write(experiment.root / PACK_RECORD)


def export(experiment: Experiment, branches: Sequence[Branch], options: ModelOptions) -> Path:
    """Write what is missing of the branches' export, and return its folder."""
    folder = ExportFolder.of(branches[0])
    with locked(folder.path):
        for branch in branches:
            branch.require_current(options)
            if isinstance(branch, FunctionBranch):
                log(f"{branch.folder} is a Python function, so it goes on running as one.")
        traced = [branch for branch in branches if branch.RUNS_IN_TORCH and not folder.has_graphs(branch)]
        if traced:
            from sasvkit.branches.exporting import export_branches

            export_branches(traced, options)
        copy_file(speech.model_path(), folder.path / SPEECH_MODEL)
        write_text(folder.path / SPEECH_LICENCE, speech.licence())
        used = folder.files(experiment.finished_branches())
        _delete_unused(folder, used)
        _add_to_pack(experiment, folder, used)
    return folder.path
