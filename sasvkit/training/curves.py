"""Writes the training curves for TensorBoard, as event files in the branch's folder."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from sasvkit.base.records import EpochResult, Progress
from sasvkit.training.steps import StepResult

EVENT_FILES = "events.out.tfevents.*"
POINTS_AN_EPOCH = 500  # a longer epoch logs only every few steps


def _cut_back(folder: Path, sizes: Mapping[str, int]) -> None:
    """Drop all that was written after the files had those sizes."""
    for path in folder.glob(EVENT_FILES):
        if path.name not in sizes:
            path.unlink()
        elif path.stat().st_size > sizes[path.name]:
            os.truncate(path, sizes[path.name])


class Curves:
    def __init__(self, folder: Path, writer: SummaryWriter | None) -> None:
        """Without a `writer` it writes nothing, as on all ranks but the first."""
        self.folder = folder
        self.writer = writer

    def _add(self, step: int, values: Mapping[str, float | None]) -> None:
        for tag, value in values.items():
            if self.writer and value is not None:
                self.writer.add_scalar(tag, value, step)

    def add_step(self, step: int, result: StepResult, rates: Mapping[str, float], clips_per_second: float) -> None:
        """`rates` has the learning rate of each part that is trained."""
        self._add(step, {"train/loss": result.loss, "train/clips_per_second": clips_per_second})
        self._add(step, {f"lr/{part}": rate for part, rate in rates.items()})
        self._add(step, {f"gradient_norm/{part}": norm for part, norm in result.gradient_norms.items()})

    def add_epoch(self, step: int, result: EpochResult) -> None:
        self._add(step, {"train/epoch_loss": result.loss, "dev/eer": result.dev_eer, "dev/loss": result.dev_loss})
        self._add(step, {f"dev_eer/{name}": eer for name, eer in result.dev_eers.items()})

    def flush(self) -> dict[str, int]:
        """Write what is pending, and return each event file's size."""
        if self.writer:
            self.writer.flush()
        return {path.name: path.stat().st_size for path in self.folder.glob(EVENT_FILES)}


@contextmanager
def open_curves(folder: Path, progress: Progress, writes: bool) -> Iterator[Curves]:
    """The steps after `progress` will be taken again, so their events go: from the files, and from a live viewer."""
    if not writes:
        yield Curves(folder, None)
        return
    _cut_back(folder, progress.event_sizes)
    with SummaryWriter(str(folder.resolve()), purge_step=progress.step + 1, flush_secs=10) as writer:
        yield Curves(folder, writer)
