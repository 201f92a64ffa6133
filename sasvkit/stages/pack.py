"""`pack` and `attach`: moving branches between experiments. Neither carries audio, lists or enrolled speakers."""

import shutil
import uuid
from pathlib import Path

from sasvkit.base.config import RuntimeConfig
from sasvkit.base.config_file import dump_config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import copy_file, file_digest, locked, read_record, write_record, write_text
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.experiment.fusion import current_fusion
from sasvkit.report.model_card import model_card
from sasvkit.scoring.as_norm import Cohort
from sasvkit.system.decision import Judge


def _copy_branch(branch: StoredBranch, target: StoredBranch) -> None:
    if not branch.hears_audio:
        raise SasvkitError(f"{branch.folder} depends on stored lists and cannot be moved; leave it out.")
    write_text(target.config_path, dump_config(branch.config.model_copy(update={"runtime": RuntimeConfig()})))
    copy_file(branch.weights_path, target.weights_path)


def pack(experiment: Experiment, output: Path, overwrite: bool = False) -> None:
    fusion = current_fusion(experiment)
    Judge(fusion, "strict")  # refuses a system that could not decide
    earlier = read_record(output / "pack.json")
    if output.exists() and any(path.name[0] != "." for path in output.iterdir()) and not (earlier and overwrite):
        remedy = "add --overwrite" if earlier else "give a new or empty folder"
        raise SasvkitError(f"{output} is not empty; {remedy}.")
    staging = Experiment(output.resolve().with_name(f".{uuid.uuid4().hex}.tmp"))
    try:
        branches = experiment.branches(list(fusion.branches))
        for branch in branches:
            _copy_branch(branch, target := staging.slot(branch.name))
            if cohort := fusion.branches[branch.name]["cohort"]:
                copy_file(Cohort.path(branch.folder, cohort), Cohort.path(target.folder, cohort))
        fusion.write(staging.fusion_path)
        write_text(staging.root / "README.md", model_card(experiment, branches, fusion))
        paths = sorted(path for path in staging.root.rglob("*") if path.is_file())
        files = {path.relative_to(staging.root).as_posix(): file_digest(path) for path in paths}
        write_record(staging.root / "pack.json", {"files": files})
        if not output.exists():
            staging.root.rename(output)
            return
        # File by file, so that a .git folder and enrolled speakers stay.
        for name in ["pack.json", *files]:
            copy_file(staging.root / name, output / name)
        for path in output.glob("*/*"):
            if path.relative_to(output).as_posix() in set(earlier.get("files", [])) - set(files):
                path.unlink()
    finally:
        shutil.rmtree(staging.root, ignore_errors=True)


def attach(experiment: Experiment, source: Path, name: str | None) -> StoredBranch:
    branch, slot = StoredBranch(source), experiment.slot(name or source.resolve().name)
    if not branch.finished:
        raise SasvkitError(f"{source} is not a finished branch; give the folder that holds weights.safetensors.")
    ours = [other.marks for other in experiment.all_branches() if other.finished and other.marks]
    if branch.marks and ours and not any(all(a == b for a, b in zip(marks, branch.marks)) for marks in ours):
        raise SasvkitError(
            f"{source} was trained on another backbone ({branch.record['backbone']['source']}) than the branches of "
            f"{experiment.root}; train it on the same one."
        )
    with locked(slot.folder, wait=False):
        if slot.finished or slot.checkpoint_path.exists():
            raise SasvkitError(f"{slot.folder} exists; give the branch another name with --branch.")
        _copy_branch(branch, slot)
    return slot
