"""What `identify` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sasvkit.report.decisions import NO_CM
from sasvkit.report.promises import thresholds_text
from sasvkit.report.text_table import TextTable
from sasvkit.system.decision import Judge
from sasvkit.system.identification import Identification, list_margin
from sasvkit.system.recordings import Unusable


def identifications_json(results: Sequence[Identification | Unusable], speakers: int) -> dict[str, Any]:
    return {"speakers": speakers, "identifications": [{"speaker": None, **asdict(result)} for result in results]}


def _row(result: Identification | Unusable) -> list[str]:
    if isinstance(result, Unusable):
        return [result.test, "error", "-", result.error]
    ranking = ", ".join(f"{candidate.speaker} {candidate.asv:.4f}" for candidate in result.candidates)
    return [result.test, result.reason, result.speaker or "-", ranking]


def identifications_table(results: Sequence[Identification | Unusable], speakers: int, judge: Judge) -> TextTable:
    margin = list_margin(judge.fusion, speakers)
    notes = [f"Threshold {thresholds_text(judge.point)}. For {speakers:,} speakers, ASV must be {margin:.4f} higher."]
    if not judge.fusion.checks_spoofs:
        notes.append(NO_CM)
    headers = ["Test", "Result", "Speaker", "Nearest speakers and their ASV scores"]
    return TextTable("Identifications", headers, [*map(_row, results)], notes)
