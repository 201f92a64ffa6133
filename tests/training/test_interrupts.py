import multiprocessing
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from torch.utils.data import dataloader

from sasvkit.training.interrupts import keeping_interrupts
from tests.support import attempt, run
from tests.training.support import weights


@pytest.fixture(autouse=True)
def _ctrl_c_interrupts():
    """A shell starts its background jobs with the signal ignored."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


class Finalised:
    def __init__(self, action):
        self.action = action

    def __del__(self):
        self.action()


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


def test_ctrl_c_in_a_finaliser_is_raised_at_the_next_check_or_at_the_end():
    with pytest.raises(KeyboardInterrupt), keeping_interrupts() as raise_if_interrupted:
        Finalised(press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            raise_if_interrupted()


def test_other_errors_in_finalisers_are_reported_as_before(monkeypatch):
    reported = []
    monkeypatch.setattr(sys, "unraisablehook", reported.append)
    with keeping_interrupts():
        Finalised(lambda: 1 / 0)
    assert [report.exc_type for report in reported] == [ZeroDivisionError]
    assert sys.unraisablehook == reported.append


@pytest.mark.parametrize(("method", "steps_done"), [("__init__", 0), ("_shutdown_workers", 6), ("__del__", 6)])
def test_ctrl_c_while_loader_workers_start_or_stop_ends_the_run(train, method, steps_done, monkeypatch):
    loader = dataloader._MultiProcessingDataLoaderIter
    original, presses = getattr(loader, method), [press_ctrl_c]

    def interrupted_once(*arguments):
        original(*arguments)
        if presses:
            Finalised(presses.pop())

    monkeypatch.setattr(loader, method, interrupted_once)
    others = set(multiprocessing.active_children())
    assert attempt(train(), "--set runtime.workers=1").code == 130
    assert not Path("exp/cm/weights.safetensors").exists()
    assert Path("exp/cm/checkpoint.safetensors").exists() == bool(steps_done)
    assert set(multiprocessing.active_children()) <= others

    run(train())
    run(train(), "--exp whole")
    np.testing.assert_equal(weights(), weights("whole"))
