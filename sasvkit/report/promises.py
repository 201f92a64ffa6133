"""What the operating point `strict` decides by and can vouch for, in sentences."""

import math

from sasvkit.base.records import OperatingPoint, Promise
from sasvkit.fusion.thresholds import percent

NO_BOUND = "strict has no confidence bound and may do worse on new speakers; `sasvkit fuse` on dev scores gives one."


def _rounded_up(bound: float) -> str:
    """To two significant digits, since a bound that was rounded down would claim too much."""
    step = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return percent(math.ceil(bound / step - 1e-9) * step)


def _promise_note(promise: Promise, impostors: str) -> str:
    bound = _rounded_up(promise.bound)
    if bound == percent(1):
        note = f"For new speakers, strict has no bound on the share of {impostors} that it accepts."
    else:
        note = f"For new speakers, strict accepts at most {bound} of {impostors}, with 95% confidence."
    if promise.speakers_needed is None:
        return note
    return (
        f"{note} Dev is too small to vouch for the wanted {percent(promise.wanted)}, so the threshold is an estimate: "
        f"that needs at least {promise.speakers_needed:,} speakers and {promise.trials_needed:,} such trials, "
        f"and dev has {promise.speakers:,} speakers."
    )


def thresholds_text(point: OperatingPoint) -> str:
    if point.cm_gate is None:
        return f"{point.threshold:.4f}"
    return f"ASV {point.asv_threshold:.4f} and CM {point.cm_gate:.4f}"


def strict_notes(point: OperatingPoint) -> list[str]:
    if point.nontarget_promise is None:
        return [NO_BOUND]
    notes = [_promise_note(point.nontarget_promise, "non-targets")]
    if point.spoof_promise:
        notes.append(_promise_note(point.spoof_promise, "spoofs by dev's attacks"))
    if point.genuine_rejected is not None:
        notes.append(f"The CM gate rejects {point.genuine_rejected:.1%} of genuine dev utterances.")
    return notes
