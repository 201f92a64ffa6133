"""`pack` and `attach`: moving branches between experiments. Neither carries audio, lists or enrolled speakers."""

import shutil
import uuid
from pathlib import Path

from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import PackRecord
from sasvkit.base.storage import copy_file, file_digest, locked, write_text
from sasvkit.branches.export_folder import ExportFolder
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.interface import Branch
from sasvkit.branches.kinds import open_branch
from sasvkit.experiment.folder import PACK_RECORD, Experiment
from sasvkit.experiment.fusion import current_fusion
from sasvkit.fusion.fitted import Fusion
from sasvkit.report.model_card import model_card
from sasvkit.report.tables import summary_tables
from sasvkit.report.text_table import TextTable
from sasvkit.scoring.as_norm import Cohort
from sasvkit.stages.evaluate_experiment import fused_results
from sasvkit.system.decision import Judge


def _result_tables(experiment: Experiment, fusion: Fusion) -> list[TextTable]:
    results = fused_results(experiment, fusion)
    return summary_tables(results, []) if results else []


def _write_pack(experiment: Experiment, fusion: Fusion, root: Path, with_export: bool) -> PackRecord:
    branches = experiment.branches(list(fusion.branches))
    for branch in branches:
        branch.copy_to(root / branch.name)
        cohort = fusion.branches[branch.name].cohort
        if cohort:
            copy_file(Cohort.path(branch.folder, cohort), Cohort.path(root / branch.name, cohort))
    for path in ExportFolder.of(branches[0]).files(branches) if with_export else []:
        copy_file(path, root / path.relative_to(experiment.root))
    fusion.write(Experiment(root).fusion_path)
    write_text(root / "README.md", model_card(branches, fusion, _result_tables(experiment, fusion)))
    paths = sorted(path for path in root.rglob("*") if path.is_file())
    record = PackRecord(files={path.relative_to(root).as_posix(): file_digest(path) for path in paths})
    record.write(root / PACK_RECORD)
    return record


def _update_pack(output: Path, earlier: PackRecord | None, staging: Path, record: PackRecord) -> None:
    """File by file, so that a .git folder and enrolled speakers stay."""
    for name in [PACK_RECORD, *record.files]:
        copy_file(staging / name, output / name)
    dropped = set(earlier.files if earlier else []) - set(record.files)
    for path in output.rglob("*"):  # a name in the earlier record is never followed out of the folder
        if path.relative_to(output).as_posix() in dropped:
            path.unlink()


def require_room_for_pack(output: Path, overwrite: bool) -> PackRecord | None:
    """Refuse a folder that holds anything but a pack that is to be replaced. Return that pack's record."""
    earlier = PackRecord.read(output / PACK_RECORD)
    has_files = any(output.glob("[!.]*"))
    if has_files and not (earlier and overwrite):
        remedy = "add --overwrite" if earlier else "give a new or empty folder"
        raise SasvkitError(f"{output} is not empty; {remedy}.")
    return earlier


def pack(experiment: Experiment, output: Path, overwrite: bool = False, with_export: bool = True) -> None:
    fusion = current_fusion(experiment)
    Judge(fusion, "strict")  # refuses a system that could not decide
    earlier = require_room_for_pack(output, overwrite)
    staging = output.resolve().with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        record = _write_pack(experiment, fusion, staging, with_export)
        if output.exists():
            _update_pack(output, earlier, staging, record)
        else:
            staging.rename(output)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _refuse_other_backbone(experiment: Experiment, branch: Branch) -> None:
    """Branches may use different numbers of layers, so only those that both use are compared."""
    backbone = branch.summary.backbone
    ours = [other.summary.backbone for other in experiment.finished_branches() if other.summary.backbone]
    if backbone is None or not ours:
        return
    for other in filter(None, ours):
        depth = min(backbone.depth, other.depth)
        if backbone.fingerprints[: depth + 1] == other.fingerprints[: depth + 1]:
            return
    raise SasvkitError(
        f"{branch.folder} was trained on another backbone ({backbone.source}) than the branches of "
        f"{experiment.root}; train it on the same one."
    )


def attach(experiment: Experiment, source: Path, name: str | None) -> BranchFolder:
    folder = experiment.branch_folder(name or source.resolve().name)
    branch = open_branch(source)
    if branch is None:
        raise SasvkitError(f"{source} is not a finished branch; give a branch's own folder, such as exp/asv.")
    _refuse_other_backbone(experiment, branch)
    with locked(folder.path, wait=False):
        if open_branch(folder.path) or folder.checkpoint_path.exists():
            raise SasvkitError(f"{folder.path} exists; give the branch another name with --branch.")
        branch.copy_to(folder.path)
    return folder
