"""Write a small corpus of eSpeak NG voices, with vocoded copies as spoofs, in the layout of `prepare-data folder`."""

import ctypes
import sys
from pathlib import Path

import espeakng_loader
import numpy as np
import soundfile
import soxr
from scipy import linalg, signal

RATE = 16_000
VARIANTS = "m1 m2 m3 m4 m5 m6 m7 m8 f1 f2 f3 f4 f5 klatt klatt2 klatt3 croak Annie Andy Denis Lee Gene linda steph"
SESSIONS, CLIPS_A_SESSION = 2, 4
WORDS = (
    "the a my your that every",
    "green quiet heavy small bright early wooden",
    "river teacher window engine garden letter",
    "follows carries watches reaches hides finds",
    "seven twelve many several both",
    "bridges apples mountains voices ships",
)
SYNCHRONOUS, PITCH = 2, 3  # from speak_lib.h


class Speaker:
    def __init__(self) -> None:
        self.library = ctypes.CDLL(espeakng_loader.get_library_path())
        self.rate = self.library.espeak_Initialize(SYNCHRONOUS, 0, espeakng_loader.get_data_path().encode(), 0)
        self.chunks: list[np.ndarray] = []
        kind = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_short), ctypes.c_int, ctypes.c_void_p)
        self.callback = kind(self._collect)
        self.library.espeak_SetSynthCallback(self.callback)

    def _collect(self, samples, count: int, _events) -> int:
        if count > 0:
            self.chunks.append(np.ctypeslib.as_array(samples, (count,)) / 2**15)
        return 0

    def say(self, text: str, variant: str, pitch: int) -> np.ndarray:
        self.chunks.clear()
        self.library.espeak_SetVoiceByName(f"en+{variant}".encode())
        self.library.espeak_SetParameter(PITCH, pitch, 0)
        self.library.espeak_Synth(text.encode(), ctypes.c_size_t(len(text) + 1), 0, 1, 0, 0, None, None)
        return soxr.resample(np.concatenate(self.chunks), self.rate, RATE)


def griffin_lim(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    transform = signal.ShortTimeFFT(signal.get_window("hann", 512), 128, RATE)
    magnitudes, guess = np.abs(transform.stft(samples)), rng.standard_normal(len(samples))
    for _ in range(3):
        guess = transform.istft(magnitudes * np.exp(1j * np.angle(transform.stft(guess))), k1=len(samples))
    return guess


def lpc_vocoder(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pulses = (np.arange(len(samples)) % rng.integers(90, 160) == 0) + 0.02 * rng.standard_normal(len(samples))
    output, window = np.zeros(len(samples)), signal.get_window("hann", 480)
    for start in range(0, len(samples) - 480, 240):
        frame = samples[start : start + 480] * window
        lags = np.correlate(frame, frame, "full")[479:496] + np.eye(17)[0] * 1e-6
        predictor = linalg.solve_toeplitz(lags[:-1], lags[1:])
        voiced = signal.lfilter([1], np.append(1, -predictor), pulses[start : start + 480]) * window
        output[start : start + 480] += voiced * frame.std() / voiced.std()
    return output


def write_corpus(root: Path) -> None:
    speaker, rng = Speaker(), np.random.default_rng(0)

    def save(path: Path, samples: np.ndarray) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.5 * samples / np.abs(samples).max() + 1e-3 * rng.standard_normal(len(samples)), RATE)

    for variant in VARIANTS.split():
        pitch = int(rng.integers(30, 70))
        for session in range(SESSIONS):
            for clip in range(CLIPS_A_SESSION):
                text = " ".join(rng.choice(choices.split()) for choices in WORDS)
                samples = speaker.say(text, variant, pitch + int(rng.integers(-4, 5)))
                save(root / variant / f"session{session}" / f"{clip}.wav", samples)
                if clip < 2:
                    attack = (griffin_lim, lpc_vocoder)[clip]
                    save(root / variant / "spoof" / attack.__name__ / f"{session}.wav", attack(samples, rng))


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))
