"""The C allocator's settings for training and extraction on a CPU."""

import ctypes
import platform

# From glibc's malloc.h
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


def keep_freed_memory() -> None:
    """glibc returns large tensors to the kernel when they are freed, so each step would fault them in page by page."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)  # take large blocks from the heap too
        mallopt(M_TRIM_THRESHOLD, -1)  # and never shrink the heap
