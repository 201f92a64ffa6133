"""Makes the standard streams safe for users' text and for pipes."""

import io
import sys
from typing import Any


class _PipeOutput(io.FileIO):
    """Drops output that nobody reads any more, as after `| head`. Failing would exit with 1, which is "rejected"."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def prepare_streams() -> None:
    original = sys.__stdout__
    if original is not None and original is sys.stdout:
        raw = _PipeOutput(original.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(raw), line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # ids are UTF-8 whatever the locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
