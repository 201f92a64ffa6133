"""What `run.sh` is to do. The shell only sequences commands, so all that needs a config or an experiment is here."""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from sasvkit.base.config import VOCODED, Config, SystemConfig
from sasvkit.base.config_file import Settings
from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import RecipeRecord, Task
from sasvkit.branches.folder import BranchFolder
from sasvkit.branches.kinds import open_branch
from sasvkit.branches.pretrained.sources import require_findable
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.settings import StoredSettings, config_changes, own_config
from sasvkit.kaldi.datadir import DataDir
from sasvkit.stages.branch_sets import BranchSets, corpora_of, preparation
from sasvkit.stages.import_branch import imported_branch, request_of
from sasvkit.stages.recipe_settings import Chosen, Workdir, choose_settings
from sasvkit.stages.system_settings import branch_tasks, check_system
from sasvkit.training.origin import choose_start

PREPARE, AUGMENT, TRAIN, SCORE = 1, 2, 3, 4


@dataclass(frozen=True)
class RecipeRun:
    """The options of one `run.sh`. With `base`, it adds the ASV branch `added_branch` to that recipe's experiment."""

    workdir: Path
    exp: Path
    default_config: Path
    config: Path | None
    assignments: Sequence[str]
    corpus: Path | None
    submission: str
    base: Path | None
    added_branch: str | None
    stages: range
    overwrite: bool

    @property
    def is_told_settings(self) -> bool:
        return bool(self.config or self.assignments or self.overwrite)


@dataclass
class Plan:
    """Each field becomes a variable of recipes/sasv.sh."""

    corpus: str = ""
    submission: str = ""
    preparations: list[str] = field(default_factory=list)  # the quoted arguments of each further `prepare-data`
    training_sets: list[str] = field(default_factory=list)
    dev_sets: list[str] = field(default_factory=list)
    augmented: list[str] = field(default_factory=list)  # `kind:set`
    set_options: list[str] = field(default_factory=list)  # `branch:option`, for `train-branch`
    imported: list[str] = field(default_factory=list)  # `name:task`, as are `trained` and `continued`
    trained: list[str] = field(default_factory=list)
    continued: list[str] = field(default_factory=list)  # these keep the config that they began with
    settings: str = ""
    sets: list[str] = field(default_factory=list)
    scoring_branches: list[str] = field(default_factory=list)
    as_norm: int = 0
    compile_options: list[str] = field(default_factory=list)
    score_options: list[str] = field(default_factory=list)
    fuse_options: list[str] = field(default_factory=list)

    def shell(self) -> str:
        lines = []
        for name, value in asdict(self).items():
            words = f"({shlex.join(value)})" if isinstance(value, list) else shlex.quote(str(value))
            lines.append(f"{name}={words}")
        return "\n".join(lines)


def _refuse_change(folder: BranchFolder, config: Config) -> None:
    """Stage 3 would refuse too, but only after the new settings had replaced the experiment's."""
    branch, own, request = open_branch(folder.path), own_config(folder), request_of(config)
    if branch is None and not folder.checkpoint_path.is_file():
        return
    if request:
        changes = "" if imported_branch(folder, request) else f"it is not {request.model} as named now"
    else:
        changes = config_changes(own.without_folders(), config.without_folders()) if own else "it was imported"
    if changes:
        raise SasvkitError(
            f"{folder.path} was made with another config ({changes}). Use another --exp, or add --overwrite to make "
            "it again."
        )


def _add(entries: list[str], new: Iterable[str]) -> None:
    entries[:] = dict.fromkeys([*entries, *new])


def _refuse_other_sets(folder: BranchFolder, earlier: BranchSets, wanted: BranchSets) -> None:
    if earlier != wanted:
        raise SasvkitError(
            f"{folder.path} was made with other sets or weights ({' '.join(earlier.options())}). Name the same in "
            "`corpora`, or use another --exp, or add --overwrite to make it again."
        )


def _plan_sets(plan: Plan, run: RecipeRun, folder: BranchFolder, config: Config, has_results: bool) -> BranchSets:
    """The sets that the branch will use. Unless the settings name others, `train-branch` keeps to its earlier ones."""
    if PREPARE in run.stages:
        commands = [preparation(name, corpus) for name, corpus in corpora_of(config).items()]
        _add(plan.preparations, [shlex.join(arguments) for arguments in commands if arguments])
    wanted = BranchSets.of(config)
    remembered = BranchSets.remembered(Experiment(run.exp), folder.name)
    earlier = remembered.seen_from(run.workdir) if remembered else BranchSets.main()
    if (has_results and not run.is_told_settings) or (wanted.is_plain and earlier.is_plain):
        return earlier
    if has_results and not run.overwrite and TRAIN in run.stages:
        _refuse_other_sets(folder, earlier, wanted.seen_from(run.workdir))
    plan.set_options += [f"{folder.name}:{option}" for option in wanted.options()]
    return wanted


def _require_named_sets(plan: Plan, run: RecipeRun) -> None:
    if AUGMENT not in run.stages and TRAIN not in run.stages:
        return
    for name in [*plan.training_sets, *plan.dev_sets]:
        if plan.set_options and not (run.workdir / name / "wav.scp").is_file():
            raise SasvkitError(
                f"{run.workdir / name} is not prepared; give its corpus as corpora.{Path(name).name}.path, "
                "and run from stage 1."
            )


def _has_bona_fide(folder: Path) -> bool:
    """Before stage 1 it has none, but the plan is made again after that."""
    return (folder / "wav.scp").is_file() and not DataDir.read(folder, allow_pipes=True).spoofed.all()


def _plan_branch(plan: Plan, run: RecipeRun, folder: BranchFolder, task: Task, settings: Settings) -> None:
    config = settings.config(task)
    entry, own, request = f"{folder.name}:{task}", own_config(folder), request_of(config)
    has_results = open_branch(folder.path) is not None or folder.checkpoint_path.is_file()
    if TRAIN in run.stages and (run.is_told_settings or not has_results):
        begun = own if has_results and not run.overwrite else None
        config = choose_start(settings, task, folder, begun, run.workdir).config
    if run.is_told_settings and not run.overwrite and TRAIN in run.stages:
        _refuse_change(folder, config)
    if has_results and not run.is_told_settings:
        if own is None:  # it is imported, and stays as it is
            return
        plan.continued.append(entry)
        training = own.training
    elif request:
        if TRAIN in run.stages and (run.overwrite or not has_results):
            require_findable(request.model)
        if corpora_of(config) and TRAIN in run.stages:
            raise SasvkitError(
                f"{folder.name} is a pretrained model, so it cannot train on `corpora`; "
                f"add --set {task}.pretrained.model=null to train one, or --set {task}.corpora={{}}."
            )
        plan.imported.append(entry)
        return
    else:
        plan.trained.append(entry)
        training = config.training
    sets = _plan_sets(plan, run, folder, config, has_results)
    _add(plan.training_sets, [str(path) for path, _ in sets.train])
    _add(plan.dev_sets, [str(path) for path, _ in sets.dev])
    _add(plan.augmented, [f"{kind}:{path}" for kind in sorted(training.augment) for path, _ in sets.train])
    if training.vocoded:
        _add(plan.augmented, [f"{VOCODED}:{path}" for path, _ in sets.train if _has_bona_fide(run.workdir / path)])


def _plan_later_stages(plan: Plan, run: RecipeRun, experiment: Experiment, system: SystemConfig) -> None:
    tasks = branch_tasks(system)
    for name in [*tasks, *filter(None, [run.added_branch])]:
        is_made_now = TRAIN in run.stages and (run.added_branch in (None, name))
        if SCORE in run.stages and not is_made_now and experiment.find_branch(name) is None:
            raise SasvkitError(f"the branch {experiment.root / name} is not trained yet; run with --stage 3.")
        plan.scoring_branches += ["--branch", name]
    data = (run.base or run.workdir) / "data"
    with_trials = {f"data/{path.parent.name}" for path in data.glob("*/trials")}
    only_trained_on = set(plan.training_sets) - {"data/dev", "data/eval", *plan.dev_sets}
    plan.sets = sorted(with_trials - only_trained_on)
    if SCORE in run.stages and not plan.sets:
        raise SasvkitError(f"no set in {data} has trials; prepare a corpus with its protocols (stage 1).")
    plan.as_norm = system.as_norm
    if experiment.choices.next_as_norm is not None:
        plan.score_options = ["--as-norm", str(experiment.choices.next_as_norm)]
    last = list(tasks)[-1]
    if tasks[last] == "sasv":
        plan.fuse_options = ["--branch", last]
    elif "cm" not in tasks.values():
        plan.fuse_options = plan.scoring_branches


def _ask_later_stages(run: RecipeRun, experiment: Experiment, stored: StoredSettings, system: SystemConfig) -> None:
    """A rule, a rate or a cohort that the user has chosen by hand stays, unless the settings ask anew."""
    earlier_settings = stored.read()
    earlier = earlier_settings.config("asv").system if earlier_settings else None
    is_new = not experiment.fusion_path.is_file() and earlier is None

    def is_asked(key: str) -> bool:
        has_changed = earlier is not None and getattr(earlier, key) != getattr(system, key)
        is_assigned = any(f"system.{key}=" in assignment for assignment in run.assignments)
        return is_new or has_changed or is_assigned or run.config is not None

    with experiment.changing_choices() as choices:
        if is_asked("fusion"):
            choices.next_method = system.fusion if list(branch_tasks(system).values())[-1] != "sasv" else None
        if is_asked("genuine_rejected"):
            choices.next_genuine_rejected = system.genuine_rejected
        if is_asked("as_norm"):
            choices.next_as_norm = system.as_norm


def _corpus(run: RecipeRun) -> str:
    corpus = os.path.abspath(run.corpus) if run.corpus else Workdir(run.workdir).record().corpus
    if corpus is None and PREPARE in run.stages:
        raise SasvkitError(f"give the corpus's folder with --corpus; see {run.default_config.parents[1]}/README.md.")
    return corpus or ""


def _settings_of_added_branch(run: RecipeRun, base: Chosen, folder: BranchFolder) -> Chosen:
    stored = StoredSettings(folder.path)
    inherited = Workdir(run.workdir).first_origin()
    if inherited.config is None and not any(inherited.assignments):
        inherited = base.origin
    chosen = choose_settings(
        stored, [folder], inherited, run.default_config, run.config, run.assignments, run.overwrite
    )
    chosen.settings = chosen.settings.with_layer({"pretrained": {"model": None}})  # this recipe is there to train
    return chosen


def choose_run_settings(run: RecipeRun) -> tuple[Chosen, Chosen]:
    """Those of the whole system, and those of the branches that this run makes. Only an added branch has others."""
    experiment = Experiment(run.exp)
    stored, folders = StoredSettings(run.exp), experiment.branch_folders()
    if run.base and run.added_branch:
        if not (run.base / "data/dev/trials").is_file():
            raise SasvkitError(f"{run.base} has no experiment yet; run its recipe first, or give --base.")
        whole = choose_settings(stored, folders, Workdir(run.base).first_origin(), run.default_config)
        return whole, _settings_of_added_branch(run, whole, experiment.branch_folder(run.added_branch))
    inherited = Workdir(run.workdir).first_origin()
    chosen = choose_settings(stored, folders, inherited, run.default_config, run.config, run.assignments, run.overwrite)
    return chosen, chosen


def make_plan(run: RecipeRun, save: bool) -> Plan:
    """Without `save`, the settings are only checked. That comes before stage 1, so the data may not be there."""
    experiment, workdir = Experiment(run.exp), Workdir(run.workdir)
    whole, chosen = choose_run_settings(run)
    stored = StoredSettings(run.exp / (run.added_branch or ""))
    plan = Plan(submission=Workdir(run.base).record().submission if run.base else run.submission)
    system = whole.settings.config("asv").system
    check_system(system)
    tasks: dict[str, Task] = {run.added_branch: "asv"} if run.added_branch else branch_tasks(system)
    for name, task in tasks.items():
        _plan_branch(plan, run, experiment.branch_folder(name), task, chosen.settings)
    plan.corpus = _corpus(run)
    plan.settings = os.path.abspath(stored.path)
    if not save:
        return plan

    if not any(run.workdir.glob("data/*/wav.scp")):
        raise SasvkitError(f"{run.workdir} has no data yet; run stage 1 first: run.sh --corpus FOLDER.")
    _require_named_sets(plan, run)
    if not run.added_branch:
        _ask_later_stages(run, experiment, stored, system)
    stored.write(chosen.settings, chosen.origin)
    workdir.write(RecipeRecord(corpus=plan.corpus or None, submission=run.submission))
    log(f"Settings: {stored.path}")
    _plan_later_stages(plan, run, experiment, system)
    asked_to_compile = {chosen.settings.config(task).runtime.compile for task in tasks.values()}
    if False in asked_to_compile:  # branches share their backbone in stage 4, so one refusal counts for all
        plan.compile_options = ["--no-compile"]
    elif True in asked_to_compile:
        plan.compile_options = ["--compile"]
    return plan
