"""Decodes any format with FFmpeg, through PyAV. A recording is decoded whole or refused, never in part."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import cast

import av
import numpy as np
from av.codec.context import Flags2
from av.container import InputContainer

from sasvkit.audio import containers
from sasvkit.audio.containers import CUT_SHORT, GOES_ON, STRAY_BYTES
from sasvkit.audio.sources import BLOCK_FRAMES, Source, UnusableAudioError

NOT_AUDIO = "is damaged or is not audio; use a whole WAV, FLAC, MP3, OGG or M4A file"
# FFmpeg's names. Playlists and scripts are absent, because they can name other files and hosts.
_FORMATS = "wav,w64,aiff,caf,au,nistsphere,ircam,voc,flac,wv,ogg,mp3,aac,ac3,eac3,amr,mov,matroska,asf"
# The formats that are only a row of packets, perhaps with tags after it → how each packet starts.
_HEADERLESS = {"mp3": rb"\xff[\xe2-\xe5\xf2-\xf5\xfa-\xfd]", "aac": rb"\xff[\xf1\xf9]", "ac3": rb"\x0b\x77"}
# The formats whose length FFmpeg reads and never estimates → the seconds by which a whole file may fall short of it.
# A lossy encoder's lead-in and padding may be part of the length.
_LENGTH_SLACK = {"flac": 0, "wv": 0, "nistsphere": 0, "au": 0.001, "ogg": 0.1, "mov": 0.25}
_WARM_UP_SECONDS = 2  # a lossy decoder needs the audio before a segment; MP3 may borrow bits from 1.5 s back
_PROBE_BYTES = 2**14
_PROBE_PACKETS = 8
_LONGEST_VORBIS_PACKET = 8192  # frames


class Decoder:
    """The one audio stream of an open file. Positions count frames at `rate`; a frame is a sample of each channel."""

    def __init__(self, source: Source, container: InputContainer) -> None:
        streams = container.streams.audio
        if len(streams) > 1:
            raise UnusableAudioError(f"holds {len(streams)} audio tracks; save the one to use as a file of its own")
        if not streams or streams[0].codec_context is None or not streams[0].codec_context.sample_rate:
            raise UnusableAudioError(NOT_AUDIO)
        self._source = source
        self._container = container
        self._stream = streams[0]
        self._format = container.format.name.partition(",")[0]
        self._codec = _choose_codec(self._stream.codec_context, source)
        self.rate: int = self._codec.sample_rate
        self._seconds_a_tick = float(self._stream.time_base or 0)
        self._is_pcm = self._codec.name.startswith("pcm_")
        self._is_ogg_vorbis = self._format == "ogg" and self._codec.name == "vorbis"
        self._packets: Iterator[av.Packet] = container.demux()
        self._start_ticks = self._stream.start_time or 0
        self._unreported_start_ticks = self._find_late_start() if self._is_ogg_vorbis else 0

    def _find_late_start(self) -> int:
        """Vorbis that was split from a longer recording starts late, which FFmpeg shows only from its second page."""
        read_ahead = []
        first_page = None
        first_page_end = 0
        next_time = self._stream.duration or 0  # stays so if there is only one page
        for packet in self._packets:
            read_ahead.append(packet)
            if not self._is_audio(packet) or packet.pts is None:
                continue
            first_page = first_page or packet.pos
            if packet.pos != first_page:
                next_time = packet.pts
                break
            first_page_end = packet.pts + (packet.duration or 0)
        self._packets = chain(read_ahead, self._packets)
        return max(next_time - first_page_end, 0)

    def _is_audio(self, packet: av.Packet) -> bool:
        return packet.stream is not None and packet.stream.index == self._stream.index

    @property
    def recorded_rate(self) -> int:
        """Opus always decodes to 48 kHz, but its header remembers the rate of the original."""
        header = self._codec.extradata or b""
        if header.startswith(b"OpusHead"):
            return int.from_bytes(header[12:16], "little") or self.rate
        return self.rate

    @property
    def promised_frames(self) -> int:
        """The length that the file states, or 0 where FFmpeg may only have estimated it."""
        is_stated = self._format in _LENGTH_SLACK or (self._format == "wav" and self._is_pcm)
        if not is_stated or not self._stream.duration:
            return 0
        ticks = self._stream.duration
        if self._format == "ogg":  # its length is the time at which it ends
            ticks -= self._start_ticks + self._unreported_start_ticks
        return max(self._frames_in(ticks), 0)

    @property
    def _stops_at_stated_end(self) -> bool:
        """Whether a second file could only lie after the last packet, and not among the packets."""
        if self._format == "flac":
            return self.promised_frames > 0  # `blocks` refuses more than that
        return self._format in ("wav", "w64", "aiff", "caf") and not self._source.mended_header

    def _frames_in(self, ticks: int) -> int:
        return round(ticks * self._seconds_a_tick * self.rate)

    def _seek(self, first: int) -> bool:
        """Move to somewhere before frame `first`, if the format then tells exactly where it is."""
        has_exact_times = self._format in ("flac", "mp3", "ogg") or self._is_pcm
        if not has_exact_times or self._format in ("matroska", "asf", "voc") or self._unreported_start_ticks:
            return False
        if self._stream.duration:
            first = min(first, self._frames_in(self._stream.duration))
        seconds = first // self.rate - _WARM_UP_SECONDS
        if seconds <= 0:
            return False
        ticks = round(seconds / self._seconds_a_tick)
        self._container.seek(self._start_ticks + ticks, stream=self._stream)
        self._packets = self._container.demux()
        return True

    def _frames(self) -> Iterator[av.AudioFrame]:
        """Decode to the end, and then check that the packets were all that the file holds and promises."""
        start = self._source.size
        last_packet = None
        count = 0
        try:
            for packet in self._packets:
                if packet.is_corrupt:
                    raise UnusableAudioError(CUT_SHORT)
                if self._is_audio(packet):
                    yield from self._codec.decode(packet)
                    count += packet.size > 0
                if count == 2 and self._is_ogg_vorbis:  # FFmpeg trims too much off the end of a file of one page
                    self._codec.flags2 |= Flags2.skip_manual
                if packet.size and packet.pos is not None:
                    start = min(start, packet.pos)
                    if last_packet is None or packet.pos >= (last_packet.pos or 0):  # tracks may be stored apart
                        last_packet = packet
        except av.FFmpegError:
            if self._format not in _HEADERLESS:  # where tags at the end fail to decode too
                raise UnusableAudioError("is damaged or cut short; copy or download it again") from None
        if last_packet is not None:
            self._check_end(start, last_packet, count)

    def _check_end(self, start: int, last_packet: av.Packet, count: int) -> None:
        """Refuse a file that has audio after its `count` packets, which begin at byte `start`, or that lacks some."""
        last_start = last_packet.pos or 0
        end = last_start + last_packet.size
        is_cut = False
        if self._format == "ogg":
            end = containers.end_of_ogg_pages(self._source, last_start)
            is_cut = end > self._source.size
        elif self._format == "flac" and self._has_spare_bytes(last_packet):
            end = last_start
        elif self._format == "mp3":  # encoders disagree on whether the header's own packet counts
            is_cut = count + 1 < containers.promised_mp3_packets(self._source, start)
        elif self._format == "matroska" and self._stream.duration is None:  # a stream's length is only an estimate
            # A recorder may pause, so times count here and not samples.
            reached = ((last_packet.pts or 0) + (last_packet.duration or 0)) * float(last_packet.time_base or 0)
            is_cut = reached + 0.5 < (self._container.duration or 0) / av.time_base
        elif self._is_pcm and not self._stops_at_stated_end:
            end = max(start, end - _PROBE_BYTES)  # all bytes were taken for samples, even those of a joined MP3
        containers.refuse_second_file(self._source, last_start if self._stops_at_stated_end else start)
        if _holds_headerless_audio(self._source.after(end)):
            raise UnusableAudioError(GOES_ON)
        if is_cut:
            raise UnusableAudioError(CUT_SHORT)

    def _has_spare_bytes(self, packet: av.Packet) -> bool:
        """Whatever follows a FLAC file comes as part of its last packet, which then decodes without its end."""
        shortened = bytes(packet)[:-STRAY_BYTES]
        self._codec.flush_buffers()
        try:
            return bool(shortened and self._codec.decode(av.Packet(shortened)))
        except av.FFmpegError:
            return False

    def blocks(self, first: int, last: int | None) -> Iterator[tuple[int, np.ndarray]]:
        """The position and the float32 samples (frames, channels) of blocks that cover `first` up to `last`.

        They may start earlier and end later. They end earlier only if the recording does.
        """
        position = None if self._seek(first) else 0
        queue = av.AudioFifo()
        for frame in self._frames():
            if position is None:
                position = self._frames_in((frame.pts or 0) - self._start_ticks)
            if queue.samples >= BLOCK_FRAMES:
                block = _as_floats(queue)
                yield position, block
                position += len(block)
            self._enqueue(frame, queue)
            if last is not None and position + queue.samples >= last:
                yield position, _as_floats(queue)
                return
        position = position or 0
        excess = position + queue.samples - self.promised_frames
        if -excess > _LENGTH_SLACK.get(self._format, 0) * self.rate:
            raise UnusableAudioError(CUT_SHORT)
        if self._format == "flac" and self.promised_frames and excess > 0:
            raise UnusableAudioError(GOES_ON)
        if queue.samples:
            block = _as_floats(queue)
            is_padded = self._is_ogg_vorbis and 0 < excess < min(_LONGEST_VORBIS_PACKET, self.promised_frames)
            yield position, block[:-excess] if is_padded else block

    def _enqueue(self, frame: av.AudioFrame, queue: av.AudioFifo) -> None:
        """A change of the rate or of the channels means that two recordings were joined."""
        if frame.sample_rate != self.rate:
            raise UnusableAudioError(GOES_ON)
        frame.pts = None  # or the queue would check it
        try:
            queue.write(frame)
        except ValueError:
            raise UnusableAudioError(GOES_ON) from None


def _holds_headerless_audio(rest: Source) -> bool:
    """Whether FFmpeg finds a run of MP3, AAC or AC-3 packets in bytes that should be tags or an index."""
    for offset in range(0, rest.size - STRAY_BYTES, _PROBE_BYTES):
        content = rest.peek(offset, 2 * _PROBE_BYTES)
        for name, packet_start in _HEADERLESS.items():
            found = re.search(packet_start, content)
            if found and _decodes_as(name, content[found.start() :]):
                return True
    return False


def _decodes_as(format_name: str, content: bytes) -> bool:
    try:
        with av.open(io.BytesIO(content), "r", format_name) as container:
            frames = list(islice(container.decode(audio=0), _PROBE_PACKETS))
    except av.FFmpegError, IndexError:
        return False
    return len(frames) == _PROBE_PACKETS


def _choose_codec(codec: av.AudioCodecContext, source: Source) -> av.AudioCodecContext:
    """FFmpeg's own choice, except where that would turn damage or a rare kind of WAV into noise."""
    if codec.name == "flac":
        codec.options = {"err_detect": "crccheck+explode"}
    if codec.name == "g726" and source.peek(20, 2) == b"\x40\0":  # FFmpeg reads G.721's bits in the wrong order
        raise UnusableAudioError("is coded with G.721, which is not read; convert it to plain WAV with sox")
    if codec.name.startswith("pcm_s64"):  # PyAV cannot hand these over
        raise UnusableAudioError("has 64-bit integer samples, which are not read; convert it to plain WAV")
    if source.peek(0, 4) == b"RIFX" and codec.name.endswith("le"):  # FFmpeg overlooks that it is big-endian
        swapped = cast(av.AudioCodecContext, av.CodecContext.create(codec.name.removesuffix("le") + "be", "r"))
        swapped.sample_rate = codec.sample_rate
        swapped.layout = codec.layout
        codec = swapped
    codec.thread_count = 1  # files are read side by side instead
    return codec


def _as_floats(queue: av.AudioFifo) -> np.ndarray:
    """Empty the queue into float32 samples (frames, channels), with full scale at 1."""
    frame = cast(av.AudioFrame, queue.read())
    values = frame.to_ndarray()
    samples = values.T if frame.format.is_planar else values.reshape(frame.samples, -1)
    if samples.dtype == np.uint8:
        return (samples.astype(np.float32) - 128) / 128
    if samples.dtype.kind == "i":
        full_scale = 2 ** (8 * samples.itemsize - 1)
        return np.multiply(samples, 1 / full_scale, dtype=np.float32)
    with np.errstate(over="ignore"):  # the reader refuses infinite samples
        return samples.astype(np.float32, copy=False)


@contextmanager
def open_decoder(source: Source) -> Iterator[Decoder]:
    source = containers.check_chunks(containers.skip_id3(source))
    options = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
    if source.peek(8, 4) == b"WAVE":
        # Left alone, FFmpeg searches 16-bit samples for hidden codecs, which is slow and sometimes finds one.
        options["max_probe_packets"] = "1"
    try:
        with av.open(source, "r", container_options=options) as container:
            yield Decoder(source, container)
    except av.FFmpegError:
        raise UnusableAudioError(NOT_AUDIO) from None
