"""What `verify` prints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sasvkit.fusion.thresholds import STRICT
from sasvkit.report.promises import strict_notes, thresholds_text
from sasvkit.report.text_table import TextTable
from sasvkit.system.decision import Decision, Judge
from sasvkit.system.recordings import Unusable

ORIGIN = (
    "Threshold {threshold} for {method}, operating point {operating_point}, fitted on {dev_set}: there it misses "
    "{dev_miss_rate:.1%} of targets and passes {dev_nontarget_rate:.1%} of non-targets"
)
NO_CM = "This system has no CM, so it accepts a good imitation of the speaker too."


def decisions_json(decisions: Sequence[Decision | Unusable], judge: Judge) -> dict[str, Any]:
    return {
        "accepted": all(isinstance(decision, Decision) and decision.accepted for decision in decisions),
        "threshold": judge.threshold,
        **judge.origin,
        "decisions": [{"accepted": False, **asdict(decision)} for decision in decisions],
    }


def _row(decision: Decision | Unusable) -> list[str]:
    if isinstance(decision, Unusable):
        return [decision.test, "error", decision.error, "-", "-", "-"]
    scores = ["-" if score is None else f"{score:.4f}" for score in (decision.asv, decision.cm, decision.score)]
    return [decision.test, "accept" if decision.accepted else "reject", decision.reason, *scores]


def decisions_table(decisions: Sequence[Decision | Unusable], judge: Judge) -> TextTable:
    headers = ["Test", "Decision", "Reason", "ASV", "CM", "Fused"]
    note = ORIGIN.format(threshold=thresholds_text(judge.point), **judge.origin)
    spoof_rate = judge.origin["dev_spoof_rate"]
    note += "." if spoof_rate is None else f" and {spoof_rate:.1%} of spoofs."
    notes = [note]
    if judge.origin["operating_point"] == STRICT:
        notes += strict_notes(judge.point)
    if not judge.fusion.checks_spoofs:
        notes.append(NO_CM)
    return TextTable("Decisions", headers, [_row(decision) for decision in decisions], notes)
