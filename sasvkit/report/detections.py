"""What `detect` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sasvkit.report.text_table import TextTable
from sasvkit.system.detection import Detection, Detector
from sasvkit.system.recordings import Unusable


def detections_json(results: Sequence[Detection | Unusable], detector: Detector) -> dict[str, Any]:
    return {
        "genuine": all(isinstance(result, Detection) and result.genuine for result in results),
        "threshold": detector.threshold,
        "threshold_origin": detector.origin,
        "detections": [{"genuine": False, **asdict(result)} for result in results],
    }


def _row(result: Detection | Unusable) -> list[str]:
    if isinstance(result, Unusable):
        return [result.test, "error", "-", "", result.error]
    times = ", ".join(f"{start:.1f} to {end:.1f}" for start, end in result.suspect)
    return [result.test, "genuine" if result.genuine else "spoofed", f"{result.score:.4f}", times, ""]


def detections_table(results: Sequence[Detection | Unusable], detector: Detector) -> TextTable:
    headers = ["Test", "Verdict", "Score", "Suspect seconds", "Error"]
    note = f"Threshold {detector.threshold:.4f}: {detector.origin}."
    return TextTable("Detections", headers, [*map(_row, results)], [note])
