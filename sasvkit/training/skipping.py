"""The utterances that training leaves out because their audio is unusable."""

import math
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import write_text


class Skipped:
    def __init__(self, max_share: float, total: int, listing: Path | None) -> None:
        """At most `max_share` of the `total` utterances may be skipped. The file `listing` names them."""
        self.limit = math.ceil(max_share * total)
        self.total = total
        self.listing = listing
        self.reasons: dict[str, str] = {}  # by utterance id

    def add(self, reasons: dict[str, str]) -> None:
        new_reasons = [reason for name, reason in reasons.items() if name not in self.reasons]
        if not new_reasons:
            return
        self.reasons |= reasons
        if self.listing:
            write_text(self.listing, "".join(f"{reason}\n" for reason in sorted(self.reasons.values())))
        if len(self.reasons) > self.limit:
            raise SasvkitError(
                f"{len(self.reasons)} of {self.total} utterances are unusable, more than training.max_skipped allows "
                f"({self.limit}). The first: {new_reasons[0]} `sasvkit validate-data --decode` lists them all."
            )
        for reason in new_reasons:
            log(f"Skipped: {reason}")
