"""Messages and progress on stderr, readable both in a terminal and in a log file."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LOG_INTERVAL_SECONDS = 30
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    """Users' text with control characters spelt out, so that it cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def _leads() -> bool:
    return os.environ.get("RANK", "0") == "0"


def log(message: str) -> None:
    if _leads():
        print(printable(message), file=sys.stderr, flush=True)


def print_error(message: object) -> None:
    """Always one line, and from every rank."""
    print(f"sasvkit: error: {printable(message)}".replace("\n", "\\n"), file=sys.stderr)


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1, note="")`: a bar in a terminal, else a line now and then."""
    if sys.stderr.isatty() and _leads():
        from rich import progress as bars
        from rich.console import Console

        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TextColumn("{task.fields[note]}", markup=False),
            bars.TimeRemainingColumn(elapsed_when_finished=True),
        )
        with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
            task = bar.add_task(printable(title), total=total, completed=done, note="")
            yield lambda steps=1, note="": bar.update(task, advance=steps, note=note)
        return

    start = last_line = time.monotonic()
    done_before = done

    def advance(steps: int = 1, note: str = "") -> None:
        nonlocal done, last_line
        done += steps
        now = time.monotonic()
        if now - last_line >= LOG_INTERVAL_SECONDS and done_before < done < total:
            left = timedelta(seconds=round((now - start) / (done - done_before) * (total - done)))
            log(", ".join(filter(None, [f"{title}: {done}/{total}", note, f"{left} left"])))
            last_line = now

    yield advance
