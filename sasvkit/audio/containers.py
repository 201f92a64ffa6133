"""The few facts about a file's bytes that FFmpeg does not report, and without which audio could go unheard.

FFmpeg is made to play whatever it can. It takes a cut WAV or Ogg file for a short one, and ignores whatever follows
the end that a header declares.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from sasvkit.audio.sources import Source, UnusableAudioError

CUT_SHORT = "is cut short; copy or download it again"
GOES_ON = "goes on after its audio should end, as joined or damaged files do; give each part alone, or save it again"
STRAY_BYTES = 256  # so few bytes cannot hold a word
# How files start. Each pattern is too long to occur in audio by chance, and begins with a literal so that it is quick.
_FILE_STARTS = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"R(?:IFF|IFX|F64)....(?:WAVE|AVI )",
        rb"riff\.\x91\xcf\x11",  # W64
        rb"FORM....AIF",
        rb"caff\0\x01\0\0",
        rb"NIST_1A\n",
        rb"\.snd\0\0\0",
        rb"Voice File\x1a",
        rb"#!AMR(?:\n|-WB)",
        rb"fLaC[\0\x80]\0\0\x22",
        rb"OggS\0\x02\0\0",
        rb"ftyp(?:M4[AB]|mp4|iso|3g[p2]|qt |dash)",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81",  # Matroska and WebM
        rb"\x30\x26\xb2\x75\x8e\x66\xcf\x11",  # WMA
    )
]


@dataclass(frozen=True)
class _ChunkFormat:
    """A container made of chunks, which each start with a name and a size."""

    first_chunk: int
    audio_name: bytes
    byte_order: Literal["little", "big"]
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    size_counts_header: bool = False

    def content_start(self, chunk: int) -> int:
        return chunk + self.name_bytes + self.size_bytes

    def counted_from(self, chunk: int) -> int:
        return chunk if self.size_counts_header else self.content_start(chunk)

    def name_and_end(self, source: Source, chunk: int) -> tuple[bytes, int]:
        size = int.from_bytes(source.peek(chunk + self.name_bytes, self.size_bytes), self.byte_order)
        return source.peek(chunk, 4), max(self.counted_from(chunk) + size, self.content_start(chunk))

    def next_chunk(self, source: Source, end: int) -> int:
        """Not every writer pads a chunk of odd size."""
        return end if source.peek(end, 1).isalpha() else end + -end % self.alignment


_CHUNK_FORMATS = {
    b"RIFF": _ChunkFormat(12, b"data", "little"),
    b"RF64": _ChunkFormat(12, b"data", "little"),
    b"RIFX": _ChunkFormat(12, b"data", "big"),
    b"FORM": _ChunkFormat(12, b"SSND", "big"),
    b"caff": _ChunkFormat(8, b"data", "big", size_bytes=8, alignment=1),
    b"riff": _ChunkFormat(40, b"data", "little", 16, 8, alignment=8, size_counts_header=True),  # W64
}


def skip_id3(source: Source) -> Source:
    """The file without the ID3v2 tags at its start, which taggers put before any format."""
    while source.peek(0, 3) == b"ID3":
        size = 0
        for byte in source.peek(6, 4):
            size = size << 7 | byte & 0x7F
        source = source.after(10 + size)
    # Some leave zeros before an MP3 too, which would hide its header from FFmpeg.
    padding = re.match(rb"\0{4,}(?=\xff)", source.peek(0, 2**13))
    return source.after(padding.end()) if padding else source


def check_chunks(source: Source) -> Source:
    """Refuse a WAV, W64, AIFF or CAF file that is shorter or longer than its audio chunk says.

    A program that writes to a pipe cannot know the size, and declares 0 or a huge one. Such a file is returned with
    the true size in its place.
    """
    layout = _CHUNK_FORMATS.get(source.peek(0, 4))
    if layout is None:
        return source
    chunk = layout.first_chunk
    name, end = layout.name_and_end(source, chunk)
    while name != layout.audio_name:
        if not name.strip(b"\0"):
            return source  # there is no audio chunk, which FFmpeg will find too
        chunk = layout.next_chunk(source, end)
        name, end = layout.name_and_end(source, chunk)
    start = layout.content_start(chunk)
    size_offset, size_bytes = chunk + layout.name_bytes, layout.size_bytes
    if source.peek(12, 4) == b"ds64":  # RF64 keeps the size here
        size_offset, size_bytes = 28, 8
        end = start + int.from_bytes(source.peek(size_offset, size_bytes), "little")

    huge = 0x7F000000 if size_bytes == 4 else 2**62
    lacks_size = end == start or (end > source.size and end - start >= huge)
    lacks_padding = end == source.size + 1  # some writers count a padding byte that they do not write
    if lacks_size or lacks_padding:
        header = bytearray(source.peek(0, start))
        largest = 256**size_bytes - 1
        true_size = min(max(source.size - layout.counted_from(chunk), 0), largest)
        header[size_offset : size_offset + size_bytes] = true_size.to_bytes(size_bytes, layout.byte_order)
        if header.startswith(b"FORM"):  # FFmpeg needs the size of the whole AIFF file too
            header[4:8] = min(source.size - 8, 2**31 - 1).to_bytes(4, "big")
        return replace(source, mended_header=bytes(header))
    if end > source.size:
        raise UnusableAudioError(CUT_SHORT)
    _require_only_metadata(layout, source, end)
    return source


def _require_only_metadata(layout: _ChunkFormat, source: Source, end: int) -> None:
    """The audio, which ends at byte `end`, may be followed by other chunks, and then by tags or zeros."""
    while source.size - end > STRAY_BYTES:
        chunk = layout.next_chunk(source, end)
        name, chunk_end = layout.name_and_end(source, chunk)
        is_chunk = re.fullmatch(rb"[\w ()]{4}", name) and chunk_end <= source.size + 1
        if is_chunk and name != layout.audio_name and name not in _CHUNK_FORMATS:
            end = chunk_end
        elif name.startswith((b"ID3", b"TAG", b"APET")) or not any(block.strip(b"\0") for block in source.blocks(end)):
            return
        else:
            raise UnusableAudioError(GOES_ON)


def refuse_second_file(source: Source, audio_start: int) -> None:
    """FFmpeg would ignore a file that is joined to the first, or decode it with the first one's settings."""
    for block in source.blocks(audio_start, overlap=16):
        if any(pattern.search(block) for pattern in _FILE_STARTS):
            raise UnusableAudioError(GOES_ON)


def end_of_ogg_pages(source: Source, page: int) -> int:
    """Where the pages end that start at byte `page`. A page's header lists the sizes of its parts."""
    while source.peek(page, 4) == b"OggS":
        part_count = sum(source.peek(page + 26, 1))
        page += 27 + part_count + sum(source.peek(page + 27, part_count))
    return page


def promised_mp3_packets(source: Source, audio_start: int) -> int:
    """The count in the Xing, Info or VBRI header before an MP3's audio, or 0. FFmpeg's length may be an estimate."""
    header = source.peek(0, min(audio_start, 4096))
    count = re.search(rb"(?:(?:Xing|Info)\0\0\0[\x01\x03\x07\x0f]|VBRI.{10})(.{4})", header, re.DOTALL)
    return int.from_bytes(count[1], "big") if count else 0
