"""Where an utterance's bytes come from: a file, an entry of an ark, a named pipe or a command."""

import io
import os
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import IO

from sasvkit.base.errors import shorten
from sasvkit.kaldi.datadir import Utterance, file_and_offset

MAX_PIPE_BYTES = 2**33  # four hours of 48 kHz stereo floats fit
BLOCK_FRAMES = 2**18  # audio is mixed and resampled in blocks of this length
_BLOCK_BYTES = 2**20


class UnusableAudioError(Exception):
    """Why a recording cannot be used, as a sentence that lacks its subject. The reader adds the recording's name."""


@dataclass
class Source:
    """`size` bytes of an open file from `start` on, readable as a file of their own.

    It has no name, so FFmpeg must tell the format from the content. `read` gives a `mended_header` in place of
    the file's first bytes.
    """

    file: IO[bytes]
    start: int
    size: int
    mended_header: bytes = b""
    _position: int = field(default=0, init=False)

    def peek(self, offset: int, count: int) -> bytes:
        """Up to `count` bytes at `offset`. The position stays where it is."""
        count = min(count, self.size - offset)
        if count <= 0 or offset < 0:
            return b""
        self.file.seek(self.start + offset)
        return self.file.read(count)

    def blocks(self, offset: int, overlap: int = 0) -> Iterator[bytes]:
        """All bytes from `offset` on. Each block also holds the first `overlap` bytes of the next."""
        for start in range(offset, self.size, _BLOCK_BYTES):
            yield self.peek(start, _BLOCK_BYTES + overlap)

    def after(self, offset: int) -> Source:
        return replace(self, start=self.start + offset, size=max(self.size - offset, 0))

    def read(self, count: int) -> bytes:
        content = self.peek(self._position, count)
        mended = self.mended_header[self._position : self._position + len(content)]
        self._position += len(content)
        return mended + content[len(mended) :]

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origins = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self.size}
        self._position = origins[whence] + offset
        return self._position

    def tell(self) -> int:
        return self._position


def _command_output(command: str) -> Source:
    result = subprocess.run(["bash", "-o", "pipefail", "-c", command], capture_output=True, stdin=subprocess.DEVNULL)
    if result.returncode:
        last_line = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UnusableAudioError(f"exited with status {result.returncode} ({shorten(last_line)}); mend the command")
    return Source(io.BytesIO(result.stdout), 0, len(result.stdout))


def _copy_pipe(pipe: IO[bytes], copy: IO[bytes]) -> Source:
    """A pipe can be read only once and in order, which is not enough for a decoder."""
    while block := pipe.read(_BLOCK_BYTES):
        copy.write(block)
        if copy.tell() > MAX_PIPE_BYTES:
            raise UnusableAudioError(f"is a pipe that passes the limit of {MAX_PIPE_BYTES // 2**30} GiB; split it")
    if not copy.tell():
        raise UnusableAudioError("is a pipe or a stream that is empty or was read already; save it to a file")
    return Source(copy, 0, copy.tell())


@contextmanager
def open_stream(stream: IO[bytes]) -> Iterator[Source]:
    """The rest of an open file, which stays open."""
    if isinstance(stream, io.TextIOBase):
        raise UnusableAudioError("is open as text; open it with the mode 'rb'")
    with tempfile.SpooledTemporaryFile(64 * _BLOCK_BYTES) as copy:
        yield _copy_pipe(stream, copy)


def _ark_entry(ark: IO[bytes], offset: int, ark_size: int) -> Source:
    """Kaldi stores a whole WAV file. ESPnet stores other formats after the word AUDIO and their size."""
    head = Source(ark, 0, ark_size).peek(offset, 16).ljust(16)
    if head.startswith(b"RIFF"):
        start = offset
        size = 8 + int.from_bytes(head[4:8], "little")
    elif head.startswith(b"AUDIO"):
        size_bytes = head[5]
        start = offset + 6 + size_bytes
        size = int.from_bytes(head[6 : 6 + size_bytes], "little")
    else:
        raise UnusableAudioError("points to no audio in its ark; write the ark and wav.scp again")
    if start + size > ark_size:
        raise UnusableAudioError("is cut short; write the ark again")
    return Source(ark, start, size)


@contextmanager
def open_source(utterance: Utterance, allow_pipes: bool) -> Iterator[Source]:
    if utterance.is_pipe and allow_pipes:
        yield _command_output(utterance.location.removesuffix("|"))
        return
    path, offset = file_and_offset(utterance.location)
    if not os.path.exists(path):
        raise UnusableAudioError("does not exist; check the path")
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISFIFO(status.st_mode):
        raise UnusableAudioError("is no file or pipe; check the path")
    if not os.access(path, os.R_OK):
        raise UnusableAudioError("may not be read; check its permissions")
    with open(path, "rb") as file:
        if stat.S_ISFIFO(status.st_mode):
            with open_stream(file) as source:
                yield source
        elif offset is None:
            yield Source(file, 0, status.st_size)
        else:
            yield _ark_entry(file, offset, status.st_size)
