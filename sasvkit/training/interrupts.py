"""Makes sure that Ctrl-C stops training."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def keeping_interrupts() -> Iterator[Callable[[], None]]:
    """Yield a function that raises any KeyboardInterrupt that was dropped. Leaving the block calls it too.

    Python drops an exception that is raised inside a finaliser or a fork handler. A DataLoader runs both when it starts
    and stops its workers, so a Ctrl-C at such a moment would otherwise be lost.
    """
    dropped = False
    outer_hook = sys.unraisablehook

    def remember(unraisable: sys.UnraisableHookArgs) -> None:
        nonlocal dropped
        if issubclass(unraisable.exc_type, KeyboardInterrupt):
            dropped = True
        else:
            outer_hook(unraisable)

    def raise_if_interrupted() -> None:
        if dropped:
            raise KeyboardInterrupt

    sys.unraisablehook = remember
    try:
        yield raise_if_interrupted
    finally:
        sys.unraisablehook = outer_hook
    raise_if_interrupted()
