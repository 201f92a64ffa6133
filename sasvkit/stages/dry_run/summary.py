"""A forecast as a table, and whether the disks have room for it."""

from collections import defaultdict
from datetime import timedelta
from pathlib import Path

from sasvkit.base.storage import require_space
from sasvkit.report.text_table import TextTable
from sasvkit.stages.dry_run.whole_run import Forecast


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def forecast_table(forecast: Forecast) -> TextTable:
    rows = [[str(line.stage), line.work, line.amount, _duration(line.seconds)] for line in forecast.lines]
    on_gpu = f", and {forecast.peak_gpu_bytes / 1e9:.1f} GB on each GPU" if forecast.peak_gpu_bytes else ""
    notes = [
        f"Expected time: {_duration(sum(line.seconds for line in forecast.lines))}",
        f"Peak memory: {forecast.peak_bytes / 1e9:.1f} GB{on_gpu}",
        f"Disk: {sum(forecast.disk.values()) / 1e9:.1f} GB",
    ]
    return TextTable("The whole run, from nothing", ["Stage", "Work", "Amount", "Time"], rows, notes)


def require_disk(forecast: Forecast) -> None:
    by_disk: dict[int, dict[Path, float]] = defaultdict(dict)
    for folder, size in forecast.disk.items():
        existing = next(place for place in [folder, *folder.parents] if place.exists())
        sizes = by_disk[existing.stat().st_dev]
        sizes[existing] = sizes.get(existing, 0) + size
    for sizes in by_disk.values():
        remedy = "free some, or move the run with --workdir, --exp or runtime.cache_dir"
        require_space(next(iter(sizes)), sum(sizes.values()), remedy)
