import platform
import subprocess
import sys

import pytest

# In a process of its own, since the setting lasts.
STEPS = """
import resource, sys
from sasvkit.base.allocator import keep_freed_memory

if sys.argv[1] == "kept":
    keep_freed_memory()
b"x" * 2**26
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(10):
    b"x" * 2**26
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_later_steps_reuse_the_memory_of_the_first():
    plain, kept = (int(subprocess.check_output([sys.executable, "-c", STEPS, mode])) for mode in ("plain", "kept"))
    assert kept < plain / 10
