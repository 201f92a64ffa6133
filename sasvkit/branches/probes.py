"""A probe is what a user's code gives for a fixed input. It shows whether the code still does the same."""

import numpy as np

PROBE_TOLERANCE = 0.01  # another machine's rounding stays below it, and other weights do not


def probes_agree(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        return False
    return bool(np.linalg.norm(first - second) <= PROBE_TOLERANCE * max(float(np.linalg.norm(first)), 1))
