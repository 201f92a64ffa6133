"""Utterances that training leaves out because their audio is unusable."""

import math
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.storage import write_text


class Skipped:
    def __init__(self, share: float, total: int, listing: Path | None) -> None:
        """`listing` is the file that names them; only one rank writes it."""
        self.limit, self.total, self.listing = math.ceil(share * total), total, listing
        self.reasons: dict[str, str] = {}

    def add(self, reasons: dict[str, str]) -> None:
        new = [reason for name, reason in reasons.items() if name not in self.reasons]
        if not new:
            return
        self.reasons |= reasons
        if self.listing:
            write_text(self.listing, "".join(f"{reason}\n" for reason in sorted(self.reasons.values())))
        if len(self.reasons) > self.limit:
            raise SasvkitError(
                f"{len(self.reasons)} of {self.total} utterances are unusable, more than training.max_skipped allows "
                f"({self.limit}). The first: {new[0]} `sasvkit validate-data --decode` lists them all."
            )
        for reason in new:
            log(f"Skipped: {reason}")
