"""Tells ordinary stereo, which may be mixed, from channels that carry different speech, as the sides of a call do.

In ordinary stereo each channel's loudness follows the other's in every frequency band, whatever their gains, delay
and echoes. So one channel predicts the other, and speech far louder than that prediction is somebody else's.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

FRAME_SECONDS = 0.032
BAND_EDGES_HZ = (150, 400, 650, 900, 1200, 1550, 1950, 2400, 2900, 3500)  # what a telephone carries
QUIETEST_POWER = 1e-10  # of a band; about the rounding noise of 16-bit audio
NOISE_FRAMES = 41  # a sound that lasts 1.3 s without a dip is noise, not a syllable
SPEECH_OVER_NOISE = 8.0  # a ratio of powers
FORMANT_SPREAD_DB = 4.0
MAX_DELAY_FRAMES = 12
ECHO_FRAMES = 12
ECHO_DECAY = 0.6  # of the power, from frame to frame: a reverberation time of 0.9 s
SURPRISE = 12.0  # how many times the predicted power a band must have to count as other speech
TURN_FRAMES = 31  # a turn is a second...
TURN_SPEECH_FRAMES = 6  # ...with at least 0.2 s of speech in it


class ChannelComparison:
    """Takes a recording block by block, and keeps only the power of each frame in each band."""

    def __init__(self, rate: int) -> None:
        self._frame_length = round(rate * FRAME_SECONDS)
        self._window = np.hanning(self._frame_length).astype(np.float32)
        self._window /= self._window.sum()
        hertz = np.fft.rfftfreq(self._frame_length, 1 / rate)
        band_of_bin = np.digitize(hertz, BAND_EDGES_HZ)
        self._bands = np.equal.outer(band_of_bin, np.arange(1, len(BAND_EDGES_HZ))).astype(np.float32)
        self._leftover: np.ndarray | None = None
        self._powers: list[np.ndarray] = []

    def add(self, block: np.ndarray) -> None:
        """`block` is (samples, channels)."""
        if self._leftover is not None:
            block = np.concatenate([self._leftover, block])
        count = len(block) // self._frame_length
        whole, self._leftover = np.split(block, [count * self._frame_length])
        frames = whole.T.reshape(block.shape[1], count, self._frame_length)
        spectra = np.fft.rfft(frames * self._window)
        self._powers.append(np.abs(spectra) ** 2 @ self._bands + QUIETEST_POWER)

    def differing_channels(self) -> tuple[int, int] | None:
        """Two channels, counted from 1, that carry different speech; None if there are no such two."""
        if sum(part.shape[1] for part in self._powers) < TURN_SPEECH_FRAMES:
            return None
        powers = np.concatenate(self._powers, axis=1)
        speech = [_speech_power(power) for power in powers]
        talking = [channel for channel, power in enumerate(speech) if _has_turn(power.max(axis=1) > 0)]
        for other in talking[1:]:
            for heard, source in [(talking[0], other), (other, talking[0])]:
                if _has_own_speech(speech[heard], powers[heard], speech[source], powers[source]):
                    return talking[0] + 1, other + 1
        return None


def _around(values: np.ndarray, width: int) -> np.ndarray:
    """From (frames, ...) to (frames, ..., width): the `width` frames around each one. `width` is odd."""
    padding = [(width // 2, width // 2)] + [(0, 0)] * (values.ndim - 1)
    return sliding_window_view(np.pad(values, padding, "edge"), width, axis=0)


def _speech_power(power: np.ndarray) -> np.ndarray:
    """The power (frames, bands) above the channel's noise, in frames where it stands out, and 0 in the others."""
    dips = _around(_around(power, 3).mean(axis=-1), NOISE_FRAMES).min(axis=-1)
    noise = _around(dips, NOISE_FRAMES).max(axis=-1)
    over_noise = power / noise
    stands_out = over_noise.mean(axis=1) > SPEECH_OVER_NOISE
    # Noise that swells lifts all bands alike, which the formants of speech never do.
    has_formants = (10 * np.log10(over_noise)).std(axis=1) > FORMANT_SPREAD_DB
    is_speech = stands_out & has_formants
    return np.where(is_speech[:, None] & (over_noise > SPEECH_OVER_NOISE), power, 0)


def _has_turn(is_speech: np.ndarray) -> bool:
    return bool(np.convolve(is_speech, np.ones(TURN_FRAMES)).max() >= TURN_SPEECH_FRAMES)


def _delayed(power: np.ndarray, frames: int) -> np.ndarray:
    return power[np.clip(np.arange(len(power)) - frames, 0, len(power) - 1)]


def _delay(power: np.ndarray, source: np.ndarray) -> int:
    """By how many frames `power` follows `source`: the delay at which they rise and fall together most."""
    changes = np.diff(np.log(power), axis=0)
    source_changes = np.diff(np.log(source), axis=0)
    reach = min(MAX_DELAY_FRAMES, len(power) // 4)
    return max(range(-reach, reach + 1), key=lambda delay: np.vdot(changes, _delayed(source_changes, delay)))


def _has_own_speech(speech: np.ndarray, power: np.ndarray, source_speech: np.ndarray, source: np.ndarray) -> bool:
    """Whether a channel has speech that the `source` channel does not explain. All four are (frames, bands)."""
    delay = _delay(power, source)
    source, source_speech = _delayed(source, delay), _delayed(source_speech, delay)
    # How much of the source reaches this channel shows in the frames where the source is loudest.
    loud_frames = max(int(source_speech.any(axis=1).sum()) // 4, 3)
    loudest = np.argpartition(source, -loud_frames, axis=0)[-loud_frames:]
    gain = np.median(np.take_along_axis(power / source, loudest, axis=0), axis=0)
    is_measured = np.take_along_axis(source_speech > 0, loudest, axis=0).mean(axis=0) > 0.5  # or else it was noise
    reach = _around(source, 3).max(axis=-1)
    for frames in range(1, ECHO_FRAMES + 1):
        reach = np.maximum(reach, _delayed(source, frames + 1) * ECHO_DECAY**frames)
    surprising = np.where(is_measured & (speech > SURPRISE * gain * reach), speech, 0)
    is_own = surprising.sum(axis=1) > speech.sum(axis=1) / 2
    is_own[: max(delay, 0)] = False  # the source's match lies outside the recording
    is_own[len(is_own) + min(delay, 0) :] = False
    return _has_turn(is_own)
