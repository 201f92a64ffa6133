"""Runs the recipe's own script in a scratch folder, so that the real launchers, devices and compiler are tried."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sasvkit.base import meter
from sasvkit.base.config_file import Settings
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF, TARGET
from sasvkit.base.storage import write_text
from sasvkit.kaldi.datadir import DataDir
from sasvkit.kaldi.trials import read_trials
from sasvkit.stages.dry_run.forecast import Command, read_commands


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _made_up_scores(data: DataDir, folder: Path) -> bool:
    """Scores for all of the set's trials, since a few steps of training give none that could be fused."""
    trials, rng = read_trials(data.path / "trials", option=None), np.random.default_rng(0)
    if trials.labels is None or len(np.unique(trials.labels)) < 3:
        return False
    pairs = [f"{enrol}\t{test}" for enrol, test in zip(trials.keys[0].to_pylist(), trials.test.to_pylist())]
    labels = np.asarray(trials.labels)
    for task, centres in {"asv": 0.1 + 0.5 * (labels == TARGET), "cm": 1 - 2.0 * (labels == SPOOF)}.items():
        scores = centres + rng.uniform(-0.3, 0.3, len(pairs))
        write_text(folder / task, "".join(f"{pair}\t{score:.6f}\n" for pair, score in zip(pairs, scores)))
    return True


@dataclass
class Rehearsal:
    """`script` is run.sh with the options that say where and how to run."""

    script: Sequence[str]
    scratch: Path
    commands: list[Command] = field(default_factory=list)  # all that it has run

    def _metered(self, command: Sequence[object], what: str) -> list[Command]:
        folder = tempfile.mkdtemp(dir=self.scratch)
        environment = os.environ | {meter.VARIABLE: folder}
        environment.pop("SASVKIT_EXP", None)
        if subprocess.run(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL).returncode:
            raise SasvkitError(f"the dry run failed in {what}, as the whole run would; the cause is above.")
        commands = read_commands(Path(folder))
        self.commands += commands
        return commands

    def stage(self, stage: int, workdir: Path, settings: Settings, *options: object) -> list[Command]:
        config = self.scratch / "settings.yaml"
        write_text(config, settings.text())
        place = ["--workdir", workdir, "--exp", workdir / "exp", "--config", config]
        command = [*self.script, *place, "--stage", stage, "--stop-stage", stage, *options]
        return self._metered(command, f"stage {stage}")

    def fuse_and_evaluate(self, data: DataDir) -> dict[int, list[Command]]:
        """By stage. Nothing if the set's trials lack a class."""
        if not _made_up_scores(data, self.scratch):
            return {}
        log("Stages 5 and 6: fuse and evaluate made-up scores")
        asv, cm, fused, key = self.scratch / "asv", self.scratch / "cm", self.scratch / "fused", data.path / "trials"
        sasvkit = [sys.executable, "-m", "sasvkit"]
        files = ["--dev-asv", asv, "--dev-cm", cm, "--dev-key", key, "--asv", asv, "--cm", cm, "--key", key]
        return {
            5: self._metered([*sasvkit, "fuse", *files, "--cm-scale", "logit", "--output", fused], "stage 5"),
            6: self._metered([*sasvkit, "evaluate", "--scores", fused, "--key", key], "stage 6"),
        }
