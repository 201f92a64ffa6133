"""ASVspoof5's codec conditions, run through the system's ffmpeg."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import signal

from sasvkit.audio.read import SAMPLE_RATE
from sasvkit.base.errors import SasvkitError, shorten

INSTALL = "on Debian or Ubuntu, run `sudo apt-get install ffmpeg libavcodec-extra`"
TAIL = SAMPLE_RATE // 4  # silence that flushes the speech out of the codec
TELEPHONE_BAND = signal.butter(6, (300, 3400), "bandpass", fs=SAMPLE_RATE, output="sos")


@dataclass(frozen=True)
class Codec:
    """An encoder at one quality. `encoder`, `container` and `options` are in ffmpeg's words."""

    encoder: str
    container: str
    rate: int
    kbps: float
    options: tuple[str, ...] = ()
    telephone_band: bool = False

    def arguments(self) -> list[str]:
        bit_rate = ["-b:a", str(round(self.kbps * 1000))]
        return ["-ar", str(self.rate), "-c:a", self.encoder, *bit_rate, *self.options, "-f", self.container]


def _qualities(encoder: str, container: str, rate: int, bit_rates: Sequence[float], *options: str) -> list[Codec]:
    return [Codec(encoder, container, rate, kbps, options) for kbps in bit_rates]


_OPUS = ("-vbr", "off", "-application", "voip")
CONDITIONS = {
    "C01": _qualities("libopus", "ogg", 16_000, (6, 12, 18, 24, 30), *_OPUS),
    "C02": _qualities("libvo_amrwbenc", "amr", 16_000, (6.6, 8.85, 14.25, 18.25, 23.05)),
    "C03": _qualities("libspeex", "ogg", 16_000, (5.75, 9.8, 16.8, 23.8, 34.2)),
    "C05": _qualities("libmp3lame", "mp3", 16_000, (48, 64, 96, 128, 160)),  # 160 is MP3's most at 16 kHz
    "C06": _qualities("aac", "adts", 16_000, (16, 24, 32, 48, 64)),
    "C08": _qualities("libopus", "ogg", 8000, (4, 8, 12, 16, 20), *_OPUS),
    "C09": _qualities("libopencore_amrnb", "amr", 8000, (4.75, 6.7, 7.95, 10.2, 12.2)),  # 7.95 is nearest to 8.85
    "C10": _qualities("libspeex", "ogg", 8000, (3.95, 5.95, 11, 18.2, 24.6)),
    "C11": [  # real hardware in the corpus; here a telephone band, then G.711 or Bluetooth's mSBC
        Codec("pcm_mulaw", "wav", 8000, 64, telephone_band=True),
        Codec("pcm_alaw", "wav", 8000, 64, telephone_band=True),
        Codec("sbc", "sbc", 16_000, 60.8, ("-msbc", "1"), telephone_band=True),
    ],
}


def _ffmpeg(*arguments: str) -> str:
    command = ["ffmpeg", "-nostdin", "-y", "-loglevel", "error", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise SasvkitError(f"ffmpeg failed ({shorten(' '.join(result.stderr.split()))}); {INSTALL}.")
    return result.stdout


def require_encoders(codecs: Iterable[Codec]) -> None:
    if not shutil.which("ffmpeg"):
        raise SasvkitError(f"codec augmentation needs ffmpeg, which is not on the PATH; {INSTALL}.")
    available = set(_ffmpeg("-encoders").split())
    missing = sorted({codec.encoder for codec in codecs} - available)
    if missing:
        raise SasvkitError(f"this ffmpeg lacks the encoders {', '.join(missing)}; {INSTALL}.")


def encode(clips: Sequence[np.ndarray], codecs: Sequence[Codec], folder: Path) -> list[Path]:
    """Write each clip as a coded file. One ffmpeg codes them all, since starting it takes longer than a clip."""
    inputs, outputs = [], []
    for number, (clip, codec) in enumerate(zip(clips, codecs)):
        padded = np.pad(clip, (0, TAIL))
        if codec.telephone_band:
            padded = signal.sosfiltfilt(TELEPHONE_BAND, padded)
        padded.astype("<f4").tofile(folder / f"{number}.raw")
        inputs += ["-f", "f32le", "-ar", str(SAMPLE_RATE), "-i", str(folder / f"{number}.raw")]
        outputs += ["-map", str(number), *codec.arguments(), str(folder / f"{number}.coded")]
    _ffmpeg(*inputs, *outputs)
    return [folder / f"{number}.coded" for number in range(len(clips))]


def _round_trip(clips: Sequence[np.ndarray], codecs: Sequence[Codec]) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory(prefix="sasvkit-") as folder:
        files = encode(clips, codecs, Path(folder))
        inputs, outputs = [], []
        for number, (file, codec) in enumerate(zip(files, codecs)):
            demuxer = "aac" if codec.container == "adts" else codec.container
            inputs += ["-f", demuxer, "-i", str(file)]
            outputs += ["-map", str(number), "-ar", str(SAMPLE_RATE), "-f", "f32le", str(file.with_suffix(".raw"))]
        _ffmpeg(*inputs, *outputs)
        return [np.fromfile(file.with_suffix(".raw"), "<f4") for file in files]


@cache
def _delay(codec: Codec) -> int:
    """How many samples late the codec's output is, measured on a gliding vowel-like sound."""
    time = np.arange(2 * SAMPLE_RATE) / SAMPLE_RATE
    phase = 2 * np.pi * (90 * time + 40 * time**2)
    probe = sum(np.sin(harmonic * phase + harmonic**2) / harmonic for harmonic in range(3, 13)) / 4
    [decoded] = _round_trip([np.asarray(probe)], [codec])
    return int(signal.correlate(decoded, probe).argmax()) - (len(time) - 1)


def transcode(clips: Sequence[np.ndarray], codecs: Sequence[Codec]) -> list[np.ndarray]:
    """Each clip through its codec and back, at 16 kHz, in step with the original and as long."""
    if not clips:
        return []
    results = []
    for clip, codec, decoded in zip(clips, codecs, _round_trip(clips, codecs)):
        delay = _delay(codec)
        aligned = decoded[delay:] if delay >= 0 else np.pad(decoded, (-delay, 0))
        results.append(np.pad(aligned, (0, TAIL))[: len(clip)])
    return results
