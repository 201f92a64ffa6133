"""The grid of filterbank frames. At 16 kHz they are 25 ms long and 10 ms apart."""

FRAME_LENGTH = 400
FRAME_SHIFT = 160
MEL_BINS = 80


def frame_count(samples: int) -> int:
    """How many whole frames fit in so many samples."""
    return 1 + (samples - FRAME_LENGTH) // FRAME_SHIFT


def sample_count(frames: int) -> int:
    """How many samples so many frames span."""
    return FRAME_LENGTH + (frames - 1) * FRAME_SHIFT
