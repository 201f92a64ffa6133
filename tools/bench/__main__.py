"""Times sasvkit and stock transformers in turn, on the paper's system. Prints Markdown tables."""

import argparse
import tempfile
from pathlib import Path

from tools.bench import commands, scoring, training
from tools.bench.subject import Subject, random_backbone

PARTS = {"scoring": scoring.run, "training": training.run, "commands": commands.run}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--backbone", help="a folder or hub id; unset, random weights, which need no download")
    parser.add_argument("--layers", type=int, default=24, help="of the random backbone")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the backbone and its export for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        backbone = options.backbone or random_backbone(folder / "backbone", options.layers)
        subject = Subject(folder, backbone, options.device)
        for part in options.parts:
            PARTS[part](subject, options.repeats)


if __name__ == "__main__":
    main()
