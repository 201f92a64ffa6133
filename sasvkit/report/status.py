"""`info`: what an experiment holds, what is finished and what is stale."""

from collections.abc import Iterator

from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import Record, read_arrays
from sasvkit.experiment.folder import Experiment, StoredBranch
from sasvkit.experiment.freshness import Freshness, scored_sets
from sasvkit.experiment.fusion import SystemBranches, fused_stale_reason, fusion_stale_reason
from sasvkit.fusion.fitted import Fusion, operating_point_table
from sasvkit.report.text_table import TextTable


def _state(fault: str) -> str:
    return f"stale: {fault}" if fault else "current"


def _branch(branch: StoredBranch, freshness: Freshness) -> Record:
    state = "imported" if branch.imported else "finished" if branch.finished else "unfinished"
    if branch.checkpoint_path.is_file():
        step = read_arrays(branch.checkpoint_path, record_only=True)[1]["progress"]["step"]
        state += f", {'training again ' * branch.finished}at step {step}"
    record = branch.record if branch.finished else {}
    sets = scored_sets(branch.folder) if branch.finished else []
    return {
        "task": branch.task,
        "state": state,
        "backbone": (record.get("backbone") or {}).get("source"),
        "layers": max(len(branch.marks) - 1, 0) if branch.finished else None,
        "parameters": record.get("parameters"),
        "scores": {name: _state(freshness.stale_reason(branch, name)) for name in sets},
    }


def status(experiment: Experiment) -> Record:
    if not (branches := experiment.all_branches()):
        raise SasvkitError(f"{experiment.root} holds no branch; run `sasvkit train-branch` (stage 3) or give --exp.")
    freshness = Freshness(experiment)
    result: Record = {"branches": {branch.name: _branch(branch, freshness) for branch in branches}, "fusion": None}
    if fusion := Fusion.read(experiment.fusion_path):
        fault = fusion_stale_reason(experiment, fusion, freshness)
        team = None if fault else SystemBranches(experiment, experiment.branches(list(fusion.branches)), freshness)
        sets = scored_sets(experiment.fusion_folder)
        result["fusion"] = {
            "method": fusion.method,
            "branches": list(fusion.branches),
            "state": _state(fault),
            "operating_points": fusion.operating_points,
            "scores": {name: _state(fused_stale_reason(team, fusion, name) if team else fault) for name in sets},
        }
    return result


def status_tables(experiment: Experiment, found: Record) -> Iterator[TextTable]:
    rows = []
    for name, branch in found["branches"].items():
        counts = branch["parameters"]
        sizes = [counts["prompts"], counts["head"], counts["prompts"] + counts["head"]] if counts else [None] * 3
        backbone = f"{branch['backbone']}, {branch['layers']} layers" if branch["backbone"] else "-"
        rows.append([name, branch["task"], branch["state"], backbone, *("-" if n is None else f"{n:,}" for n in sizes)])
    fusion = found["fusion"]
    note = (
        f"Fusion: {fusion['method']} of {', '.join(fusion['branches'])}; {fusion['state']}."
        if fusion
        else "No fusion yet."
    )
    yield TextTable("Branches", ["Branch", "Task", "State", "Backbone", "Prompts", "Head", "Parameters"], rows, [note])
    owners = found["branches"] | ({"fusion": fusion} if fusion else {})
    if scores := [[owner, name, state] for owner, entry in owners.items() for name, state in entry["scores"].items()]:
        yield TextTable("Scores", ["Of", "Set", "State"], scores)
    if (fitted := Fusion.read(experiment.fusion_path)) and fitted.operating_points:
        yield operating_point_table(fitted)
