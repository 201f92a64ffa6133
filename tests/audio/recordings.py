"""Speech-like sounds, and the bytes of audio files as real programs write them. No ffmpeg program is needed."""

import io
from types import SimpleNamespace

import av
import numpy as np
import soundfile
import soxr

from tests.support import RATE


def speech(seed, seconds=2.0):
    """Syllables with a random pitch and formants, and short pauses between them."""
    rng = np.random.default_rng(seed)
    length = round(seconds * RATE)
    parts = []
    while sum(map(len, parts)) < length:
        time = np.arange(rng.integers(2000, 4500)) / RATE
        harmonics = np.arange(1, 25) * rng.uniform(100, 160)
        formants = rng.uniform([300, 1000, 2300], [800, 2000, 3200])
        gains = np.exp(-(((harmonics[:, None] - formants) / 200) ** 2)).sum(axis=1) + 0.02
        vowel = np.sin(2 * np.pi * time[:, None] * harmonics + rng.uniform(0, 6, len(harmonics))) @ gains
        parts += [0.05 * vowel * np.hanning(len(time)), np.zeros(rng.integers(500, 2500))]
    samples = np.concatenate(parts)[:length] + 1e-4 * rng.standard_normal(length)
    return samples.astype(np.float32)


def in_turn(first, second):
    """Two channels (frames, 2), on which `first` and then `second` speak."""
    return np.stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))], axis=1)


def call():
    return in_turn(speech(1), speech(2))


def by_soundfile(samples, file_format, subtype=None, rate=RATE, **options):
    content = io.BytesIO()
    soundfile.write(content, samples, rate, subtype, format=file_format, **options)
    return content.getvalue()


def by_ffmpeg(samples, file_format, codec, rate=RATE, piped=False, tracks=1, vbr=False, **options):
    """With `piped`, the writer cannot go back to put sizes in the header."""
    content = io.BytesIO()
    target = SimpleNamespace(write=content.write) if piped else content
    resampled = soxr.resample(samples, RATE, rate)
    with av.open(target, "w", file_format, container_options=options) as container:
        quality = {"flags": "+qscale", "global_quality": "472"} if vbr else {}
        streams = [container.add_stream(codec, rate, options=quality, layout="mono") for _ in range(tracks)]
        for stream in streams:
            frame = av.AudioFrame.from_ndarray(resampled[None], "flt", "mono")
            frame.sample_rate = rate
            frame.pts = 0
            container.mux(stream.encode(frame) + stream.encode(None))
    return content.getvalue()


def starting_late(ogg_content, seconds):
    """An Ogg file with later times, like a piece that was split from a longer recording."""
    content = io.BytesIO()
    with av.open(io.BytesIO(ogg_content)) as original, av.open(content, "w", "ogg") as container:
        stream = container.add_stream_from_template(original.streams.audio[0])
        for packet in original.demux():
            if packet.size:
                packet.pts = packet.dts = packet.pts + round(seconds / packet.time_base)
                packet.stream = stream
                container.mux(packet)
    return content.getvalue()
