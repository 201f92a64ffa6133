"""Takes a recipe through its stages on samples, and adds up what the whole run will need."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from sasvkit.base.config import TASK_DEFAULTS, Config
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import Task
from sasvkit.kaldi.datadir import DataDir
from sasvkit.stages.branch_sets import BranchSets
from sasvkit.stages.dry_run.forecast import STEPS, Command, Line, lines_of
from sasvkit.stages.dry_run.rehearsal import Rehearsal, size_of
from sasvkit.stages.dry_run.samples import few_steps, write_sample
from sasvkit.stages.dry_run.workload import BranchWork, cache_entries, trial_utterances
from sasvkit.stages.plan import AUGMENT, PREPARE, SCORE, TRAIN, RecipeRun, choose_run_settings, make_plan
from sasvkit.stages.system_settings import branch_tasks

UTTERANCES_A_JOB = 128  # in stage 2, which is too quick to be timed on fewer
EMBEDDING_BYTES = 1200  # with its id and its share of the scores


@dataclass(frozen=True)
class Machine:
    on_gpu: bool
    ranks: int
    jobs: int

    @property
    def utterances(self) -> int:
        """In each set's sample."""
        return self.ranks * (320 if self.on_gpu else 8)

    @property
    def steps(self) -> int:
        """In each epoch. On a GPU they must outweigh the start of the loader's workers."""
        return 150 if self.on_gpu else 1


@dataclass
class Forecast:
    """`disk` has the bytes that will be added to each folder."""

    lines: list[Line] = field(default_factory=list)
    disk: dict[Path, float] = field(default_factory=dict)
    peak_bytes: int = 0
    peak_gpu_bytes: int = 0

    def add_disk(self, folder: Path, size: float) -> None:
        self.disk[folder] = self.disk.get(folder, 0) + size


class DryRun:
    def __init__(self, run: RecipeRun, machine: Machine, rehearsal: Rehearsal) -> None:
        self.run = run
        self.machine = machine
        self.rehearsal = rehearsal
        self.corpus = make_plan(run, save=False).corpus  # it refuses what the whole run would
        whole, chosen = choose_run_settings(run)
        self.settings = chosen.settings
        self.system = whole.settings.config("asv").system
        tasks: dict[str, Task] = {run.added_branch: "asv"} if run.added_branch else branch_tasks(self.system)
        self.configs: dict[str, Config] = {name: self.settings.config(task) for name, task in tasks.items()}
        self.whole, self.medium, self.small = (rehearsal.scratch / name for name in ("whole", "medium", "small"))
        self.forecast = Forecast()

    @cached_property
    def _trained(self) -> dict[str, Config]:
        return {name: config for name, config in self.configs.items() if not config.pretrained.model}

    @cached_property
    def _training_sets(self) -> set[Path]:
        return {path for config in self._trained.values() for path, _ in BranchSets.of(config).train}

    @cached_property
    def sets(self) -> dict[Path, DataDir]:
        """Those that stage 1 has prepared, and those that the settings name in another place."""
        prepared = {path.parent.relative_to(self.whole) for path in self.whole.glob("data/*/wav.scp")}
        dev_sets = {path for config in self._trained.values() for path, _ in BranchSets.of(config).dev}
        paths = sorted(prepared | dev_sets | self._training_sets)
        return {path: DataDir.read((self.whole if path in prepared else self.run.workdir) / path) for path in paths}

    @cached_property
    def _scored_sets(self) -> list[DataDir]:
        return [data for path, data in self.sets.items() if data.has("trials") and path not in self._training_sets]

    def _sample_name(self, path: Path) -> str:
        """A set from outside data/ goes there under its name in `corpora`."""
        for config in self.configs.values():
            for name, corpus in config.corpora.items():
                if corpus and corpus.path and Path(corpus.path) == path:
                    return name
        return path.name

    def _write_samples(self, workdir: Path, count: int) -> None:
        for path, data in self.sets.items():
            by_trials = any(data is scored for scored in self._scored_sets)
            write_sample(data, count, workdir / "data" / self._sample_name(path), by_trials)

    def _stage(self, stage: int, workdir: Path) -> list[Command]:
        machine = self.machine
        changes = {task: few_steps(self.settings.config(task), machine.steps, machine.ranks) for task in TASK_DEFAULTS}
        return self.rehearsal.stage(stage, workdir, self.settings.with_layer(changes))

    def prepare(self) -> None:
        commands = self.rehearsal.stage(PREPARE, self.whole, self.settings, "--corpus", self.corpus)
        seconds = sum(command.slowest.seconds for command in commands)
        utterances = sum(map(len, self.sets.values()))
        self.forecast.lines.append(Line(PREPARE, "prepare", f"{utterances:,} utterances", seconds))
        self.forecast.add_disk(self.run.workdir, size_of(self.whole))

    def augment(self) -> None:
        self._write_samples(self.medium, UTTERANCES_A_JOB * self.machine.jobs)
        commands = self._stage(AUGMENT, self.medium)
        growth = {}
        for path, data in self.sets.items():
            name = self._sample_name(path)
            growth[name] = len(data) / len(DataDir.read(self.medium / "data" / name))
        for folder in self.medium.glob("data/*/"):
            original = max((name for name in growth if folder.name.startswith(name)), key=len)
            self.forecast.add_disk(self.run.workdir, size_of(folder) * growth[original])

        def amount(command: Command, work: str) -> tuple[str, float, str]:
            done = sum(items for process in command.processes for _, items, _ in process.loops)
            if command.name != "augment":
                return "filterbanks", done * growth["train"], "utterances"
            name = Path(command.slowest.arguments[1]).name
            return f"{name}: {command.option('--kind')} copies", done * growth[name], "utterances"

        self.forecast.lines += lines_of(AUGMENT, commands, amount)

    def train(self) -> None:
        self._write_samples(self.small, self.machine.utterances)
        self._stage(AUGMENT, self.small)
        commands = self._stage(TRAIN, self.small)
        works = {name: BranchWork(config, self.sets) for name, config in self._trained.items()}
        cache = self.small / "exp" / "cache"
        entry_bytes = size_of(cache) / max(len(list(cache.rglob("*.npy"))), 1)
        entries = cache_entries(list(works.values()), entry_bytes) if entry_bytes else 0
        cachers = [command for command in commands if "caching" in command.seconds_an_item()]
        for config in list(self._trained.values())[:1]:
            self.forecast.add_disk(Path(config.runtime.cache_dir or self.run.exp), entries * entry_bytes)
        self.forecast.add_disk(self.run.exp, size_of(self.small / "exp") - size_of(cache))

        def amount(command: Command, work: str) -> tuple[str, float, str]:
            name, ranks = command.option("--branch"), len(command.processes)
            match work:
                case "caching":
                    return "fill the layer cache", entries if command is cachers[-1] else 0, "windows"
                case "warm-up":
                    return f"{name}: warm up", works[name].warmup_steps(ranks, entry_bytes), STEPS
                case "training":
                    return f"{name}: train", works[name].training_steps(ranks), STEPS
                case "validating":
                    return f"{name}: validate", works[name].validated, "utterances"
            return f"{name}: {work}", works[name].utterances + works[name].dev_rows, "utterances"

        self.forecast.lines += lines_of(TRAIN, commands, amount)

    def score(self) -> None:
        utterances = sum(map(trial_utterances, self._scored_sets))
        cohort = np.count_nonzero(~self.sets[Path("data/train")].spoofed) if self.system.as_norm else 0
        self.forecast.add_disk(self.run.exp, utterances * len(self.configs) * EMBEDDING_BYTES)

        def amount(command: Command, work: str) -> tuple[str, float, str]:
            names = work.removeprefix("embed with ").split(", ")
            hears_cohort = any(self.configs[name].task != "cm" for name in names)
            return work, utterances + hears_cohort * int(cohort), "utterances"

        self.forecast.lines += lines_of(SCORE, self._stage(SCORE, self.small), amount)

    def fuse_and_evaluate(self) -> None:
        for data in self._scored_sets[:1]:
            for stage, [command] in self.rehearsal.fuse_and_evaluate(data).items():
                count = len(self._scored_sets)
                self.forecast.lines.append(Line(stage, command.name, f"{count} sets", count * command.slowest.seconds))


def dry_run(run: RecipeRun, machine: Machine, script: Sequence[str]) -> Forecast:
    """It changes nothing outside a scratch folder. That is in the workdir, where a cluster's nodes can reach it."""
    if run.stages.start != PREPARE:
        raise SasvkitError("--dry-run tries the recipe from its start; leave out --stage.")
    run.workdir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="dry-run-", dir=run.workdir) as scratch:
        rehearsal = Rehearsal(script, Path(scratch))
        dry = DryRun(run, machine, rehearsal)
        stages = [dry.prepare, dry.augment, dry.train]
        if not run.added_branch:  # whose scores would need the other recipe's experiment
            stages += [dry.score, dry.fuse_and_evaluate]
        for stage in stages[: len(run.stages)]:
            stage()
    dry.forecast.peak_bytes = max(command.peak_bytes for command in rehearsal.commands)
    dry.forecast.peak_gpu_bytes = max(command.peak_gpu_bytes for command in rehearsal.commands)
    return dry.forecast
