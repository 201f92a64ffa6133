"""Times sasvkit, beside stock transformers where that can do the same. Prints Markdown tables."""

import argparse
import tempfile
from functools import cache
from pathlib import Path

from tools.bench import commands, data, jobs, scoring, training
from tools.bench.subject import Subject, random_backbone

AGAINST_STOCK = {"scoring": scoring.run, "training": training.run, "commands": commands.run}
PARTS = [*AGAINST_STOCK, "jobs", "data"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--backbone", help="a folder or hub id; unset, random weights, which need no download")
    parser.add_argument("--layers", type=int, default=24, help="of the random backbone")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--system", type=Path, default="egs/demo/exp", help="an experiment or a pack, for the jobs")
    parser.add_argument("--voices", type=Path, default="egs/demo/corpus", help="a folder of speakers, for the jobs")
    parser.add_argument("--large", type=float, default=1, help="a factor for the size of the large data inputs")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the backbone and the exports for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()

        @cache
        def subject() -> Subject:
            backbone = options.backbone or random_backbone(folder / "backbone", options.layers)
            return Subject(folder, backbone, options.device)

        for part in options.parts:
            if part in AGAINST_STOCK:
                AGAINST_STOCK[part](subject(), options.repeats)
            elif part == "data":
                data.run(Path(scratch, "data"), options.large)
            elif options.system.is_dir():
                jobs.run(options.system.resolve(), options.voices.resolve(), folder / "jobs", options.repeats)
            else:
                print(f"\nThe jobs need a system, and {options.system} is none; run `make demo`, or give --system.")


if __name__ == "__main__":
    main()
