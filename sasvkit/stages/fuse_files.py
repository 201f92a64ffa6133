"""`fuse` on any system's score files."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.fitting import branch_curves, reversed_message
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.rules import DEFAULT_METHOD, WITHOUT_CM
from sasvkit.fusion.sidecar import fusion_beside, sidecar_path, write_sidecar
from sasvkit.fusion.submissions import WRITERS, Fused
from sasvkit.fusion.thresholds import wanted_rates
from sasvkit.kaldi.scores import Scores, read_score_files
from sasvkit.kaldi.trials import Trials, read_key
from sasvkit.metrics.chance import Skill, skill
from sasvkit.metrics.costs import DEFAULT_COSTS, CostModel
from sasvkit.stages.fuse import Job

CM_SCALES = ("logit", "probability")


def _as_logits(scores: np.ndarray, scale: str | None, path: Path) -> np.ndarray:
    low, high = scores.min(), scores.max()
    within_0_and_1 = low >= 0 and high <= 1
    if scale is None and within_0_and_1 and len(scores) >= 100 and low < 0.1 and high > 0.9:
        raise SasvkitError(
            f"{path}: the CM scores fill 0 to 1 like probabilities, but the rules take logits; "
            "say which they are with --cm-scale probability or --cm-scale logit."
        )
    if scale != "probability":
        return scores
    if not within_0_and_1:
        raise SasvkitError(f"{path}: the CM scores leave 0 to 1, so they are no probabilities; drop --cm-scale.")
    probabilities = scores.clip(np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
    return np.log(probabilities) - np.log1p(-probabilities)


def _require_trials(listed: Trials) -> None:
    if listed.enrol is None:
        raise SasvkitError(f"{listed.path} lists utterances, not trials; here each line must start with `enrol test`.")


@dataclass
class ScoreFiles:
    """The files of one set, and how to read them."""

    asv: list[Path]
    cm: list[Path]
    key: Path | None
    cm_scale: str | None = None
    columns: str | None = None
    key_columns: str | None = None

    @property
    def paths(self) -> list[Path]:
        return [*self.asv, *self.cm, *([self.key] if self.key else [])]

    @cached_property
    def _files(self) -> dict[Path, Scores]:
        return read_score_files([*self.asv, *self.cm], self.columns)

    def _trials(self) -> Trials:
        """The key's, or else the first ASV file's, with the labels of any file that has them."""
        if self.key:
            return read_key(self.key, self.key_columns)
        first = self._files[self.asv[0]]
        trials = first.trials
        for other in self._files.values():
            if other.trials.enrol is None:
                continue
            if len(other.trials) > len(trials):
                first.rows_for(other.trials)  # refuses, naming the trials that would be dropped
            if trials.labels is None and other.trials.labels is not None:
                trials = replace(trials, labels=other.trials.labels[other.rows_for(first.trials)])
        return trials

    def _scores(self, task: str, trials: Trials, names: list[str]) -> dict[str, np.ndarray]:
        scores = {}
        for name, path in zip(names, self.cm if task == "cm" else self.asv):
            file = self._files[path]
            values = file.column(task)
            if task == "cm":
                values = _as_logits(values, self.cm_scale, path)
            scores[name] = values[file.rows_for(trials)]
        return scores

    def read(self, names: dict[str, list[str]]) -> Inputs:
        """`names` has a name for each "asv" and each "cm" file."""
        for path in self.asv:
            _require_trials(self._files[path].trials)
        trials = self._trials()
        _require_trials(trials)
        return Inputs(trials, self._scores("asv", trials, names["asv"]), self._scores("cm", trials, names["cm"]))

    def read_utterances(self, names: dict[str, list[str]]) -> Inputs | None:
        """The CM scores of all utterances in the longest CM file that lists utterances; None if no file does."""
        lists = [self._files[path].trials for path in self.cm if self._files[path].trials.enrol is None]
        if not lists:
            return None
        utterances = max(lists, key=len)
        return Inputs(utterances, {}, self._scores("cm", utterances, names["cm"]))


def _fusion_of(experiment: Path) -> Fusion:
    # Plain files need none of the kinds of branch, which take a while to import.
    from sasvkit.experiment.folder import Experiment
    from sasvkit.experiment.fusion import current_fusion

    return current_fusion(Experiment(experiment))


class FileJob(Job):
    """With an `experiment`, and neither a method nor dev files, the experiment's stored fusion is applied."""

    dev_remedy = "give --dev-asv, --dev-cm and --dev-key with target, nontarget and spoof trials"
    keeping_remedy = "give another --output"

    def __init__(
        self,
        files: ScoreFiles,
        dev_files: ScoreFiles,
        output: Path | None,
        method: str | None,
        costs: CostModel | None,
        rates: dict[str, float],
        experiment: Path | None,
    ) -> None:
        if files.cm_scale not in (None, *CM_SCALES):
            raise SasvkitError(f"unknown --cm-scale '{files.cm_scale}'; use {' or '.join(CM_SCALES)}.")
        self.files, self.dev_files, self.output = files, dev_files, output
        self.dev_was_asked_for = bool(dev_files.paths or rates)
        self.rates = wanted_rates(rates)
        self.stored = _fusion_of(experiment) if experiment and not method and not self.dev_was_asked_for else None
        if self.stored and costs and costs.weights != self.stored.costs.weights:
            raise SasvkitError(
                f"the experiment's fusion is for the cost model {self.stored.cost_model}; "
                "drop --cost-model, or fit another with --dev-asv, --dev-cm and --dev-key."
            )
        self.method = self.stored.method if self.stored else method or DEFAULT_METHOD
        self.costs = costs or DEFAULT_COSTS
        self._check_files()
        self.names = {
            "asv": self._names("asv", files.asv or dev_files.asv),
            "cm": self._names("cm", files.cm or dev_files.cm),
        }

    def _check_files(self) -> None:
        files, dev = self.files, self.dev_files
        needs_cm = self.method not in WITHOUT_CM
        if (files.paths or self.output or not dev.paths) and (not files.asv or (needs_cm and not files.cm)):
            raise SasvkitError("fusing files needs both --asv and --cm; without file options, the experiment is fused.")
        if dev.paths and (not dev.asv or (needs_cm and not dev.cm)):
            raise SasvkitError("fitting on dev needs --dev-asv, --dev-cm and --dev-key.")
        if files.paths and dev.paths and (len(files.asv), len(files.cm)) != (len(dev.asv), len(dev.cm)):
            raise SasvkitError("give one --dev-asv for each --asv and one --dev-cm for each --cm, in the same order.")
        if self.output and self.output.resolve() in [path.resolve() for path in files.paths + dev.paths]:
            raise SasvkitError(f"--output would replace the input {self.output}; give another name.")

    def _names(self, task: str, paths: list[Path]) -> list[str]:
        """The branch name that each of a task's files goes by."""
        if self.stored is None or task not in self.stored.ensembles:
            return [task] if len(paths) == 1 else [f"{task} {number}" for number in range(1, len(paths) + 1)]
        branches = sorted(self.stored.ensembles[task].weights)
        if len(paths) != len(branches):
            raise SasvkitError(
                f"the experiment weighs the branches {', '.join(branches)}; give one --{task} for each, in that order."
            )
        folders = [path.absolute().parent.parent.name for path in paths]  # as in exp/BRANCH/SET/scores
        if sorted(folders) == branches:
            return folders
        log(f"The --{task} files are taken for the branches {', '.join(branches)}, in that order.")
        return branches

    @cached_property
    def _dev(self) -> Inputs | None:
        if not self.dev_files.paths:
            return None
        dev = self.dev_files.read(self.names)
        if dev.trials.labels is None:
            raise SasvkitError(f"{self.dev_files.asv[0]} has no labels; give them with --dev-key.")
        return dev

    def dev(self) -> Inputs | None:
        return self._dev

    def sets(self) -> dict[str, Inputs]:
        if not self.files.paths:
            return {}
        inputs = self.files.read(self.names)
        if not self.dev_files.paths:
            self._refuse_reversed_scores(inputs)
        return {"eval": inputs}

    def _refuse_reversed_scores(self, inputs: Inputs) -> None:
        """Without dev, only the files' own labels can show which way their scores point."""
        for task, paths in [("asv", self.files.asv), ("cm", self.files.cm)]:
            if self.stored and task in self.stored.ensembles:
                continue  # the experiment's dev has judged each branch
            curves = branch_curves(inputs, task, self.method)
            for path, curve in zip(paths, curves.values()):
                if skill(curve) is Skill.REVERSED:
                    raise SasvkitError(reversed_message(str(path), task, curve, inputs))
            if len(paths) > 1:
                log(f"The {task.upper()} scores are averaged; with dev files they would be weighted.")

    def track_1(self, name: str, fusion: Fusion) -> Inputs | None:
        return self.files.read_utterances(self.names)

    def ready_fusion(self) -> Fusion | None:
        return self.stored

    def thresholds_at_stake(self) -> Path | None:
        if self.output is None or not self.output.is_file() or fusion_beside(self.output) is None:
            return None
        return sidecar_path(self.output)

    def describe_origin(self, fusion: Fusion) -> None:
        """Plain files have no branches or sets to name."""

    def store(self, fusion: Fusion, fused: dict[str, Fused], format_name: str) -> list[Path]:
        if self.output is None:
            raise SasvkitError("fusing files needs --output FILE.")
        WRITERS[format_name](self.output, fused["eval"])
        if fusion.operating_points and self.output.is_file() and not self.output.is_symlink():
            write_sidecar(self.output, fusion)
        return [self.output]
