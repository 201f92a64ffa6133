"""`python -m tests.gpu.commands COMMAND...` runs sasvkit's commands on this machine's GPU, or else on a pretend one."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path

import torch

from sasvkit.training.loop import Trainer
from tests.gpu.pretend import pretend_gpu, tally
from tests.support import run

compute_gradients = Trainer._compute_gradients
waits = []


def counting_waits(trainer, *arguments):
    assert trainer.runtime.on_gpu
    before = tally.waits
    result = compute_gradients(trainer, *arguments)
    waits.append(tally.waits - before)
    return result


Trainer._compute_gradients = counting_waits
with nullcontext() if torch.cuda.is_available() else pretend_gpu():
    for command in sys.argv[1:]:
        run(command)
Path("waits.json").write_text(json.dumps(waits))
