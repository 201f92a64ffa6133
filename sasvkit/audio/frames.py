"""The grid of filterbank frames: 25 ms long and 10 ms apart."""

FRAME_LENGTH = 400
FRAME_SHIFT = 160
MEL_BINS = 80


def frame_count(samples: int) -> int:
    return 1 + (samples - FRAME_LENGTH) // FRAME_SHIFT


def sample_count(frames: int) -> int:
    return FRAME_LENGTH + (frames - 1) * FRAME_SHIFT
