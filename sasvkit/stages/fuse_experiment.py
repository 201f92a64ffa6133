"""`fuse` on an experiment. What the command does not say is taken from the stored fusion."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import TelephoneFit
from sasvkit.base.storage import locked
from sasvkit.experiment.folder import Experiment
from sasvkit.experiment.fusion import SystemBranches, current_fusion, fused_stamp
from sasvkit.experiment.scored_set import SCORES, STAMP
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.inputs import Inputs, lack_of_dev
from sasvkit.fusion.rules import ASV_ONLY, DEFAULT_METHOD, RULES, UNFUSED, WITHOUT_CM, rule_named
from sasvkit.fusion.submissions import KALDI, WRITERS, Fused
from sasvkit.fusion.thresholds import wanted_rates
from sasvkit.metrics.costs import DEFAULT_COSTS, CostModel
from sasvkit.stages.fuse import Job


class ExperimentJob(Job):
    dev_remedy = "score a list with target, nontarget and spoof trials and name it with --dev"
    keeping_remedy = "keep to the stored method, cost model, rates and branches"

    def __init__(
        self,
        experiment: Experiment,
        branch_names: list[str] | None,
        method: str | None,
        dev_name: str | None,
        costs: CostModel | None,
        rates: dict[str, float],
        wants_cm: bool = False,
    ) -> None:
        """`wants_cm` says that the job is of no use without a CM, even though it names no method."""
        self.experiment = experiment
        self.stored = Fusion.read(experiment.fusion_path)
        self.next_method = experiment.choices.next_method
        new_method = method or self.next_method
        if new_method:
            rule_named(new_method)  # refuses a misspelt name

        self.named_branches = branch_names or self._remembered_branches(wants_cm or new_method in RULES)
        self.system = SystemBranches(experiment, experiment.branches(self.named_branches))
        self._check_tasks()
        self.method = self._choose_method(method)
        self.costs = costs or (self.stored.costs if self.stored else DEFAULT_COSTS)
        self.next_gate = experiment.choices.next_genuine_rejected
        if self.next_gate:
            rates = {"genuine": self.next_gate} | rates
        self.rates = wanted_rates(rates, self.stored.rates if self.stored else None)

        stored_dev = self.stored.dev.name if self.stored else None
        self.dev_name = dev_name or stored_dev or "dev"
        self.dev_was_asked_for = dev_name is not None
        if dev_name not in (None, stored_dev, *self.system.sets):
            raise SasvkitError(
                f"--dev {dev_name} names no set with current scores of all branches; "
                f"use {' or '.join(self.system.sets)}, or run `sasvkit score` on that list."
            )
        self.branches = self.system.describe(self.system.sets[0])
        self.normalised = self._is_normalised()

    def _remembered_branches(self, wants_cm: bool) -> list[str] | None:
        """The branches that an earlier --branch named. A first fusion, and one of all branches, takes all again."""
        if self.stored is None or not self.stored.named_branches:
            return None
        finished = {branch.name: branch.task for branch in self.experiment.finished_branches()}
        if wants_cm and not self.stored.has_cm and {"asv", "cm"} <= set(finished.values()):
            return None  # the earlier choice had no CM, and now there is one
        names = list(self.stored.branches)
        for name in names:
            if name not in finished:
                raise SasvkitError(
                    f"the branch {name}, chosen earlier with --branch, is gone or unfinished; "
                    "finish it, or name the branches again with --branch."
                )
        others = [name for name in finished if name not in names]
        if others:
            log(f"Fusing {', '.join(names)}, as chosen earlier. To add {', '.join(others)}, name all with --branch.")
        return names

    def _check_tasks(self) -> None:
        if not self.system.asv:
            raise SasvkitError("fusion needs a branch of task asv too; run `sasvkit train-branch --branch asv`.")
        if self.system.asv[0].task == "asv" and not self.system.cm and not self.named_branches:
            naming = " ".join(f"--branch {branch.name}" for branch in self.system.asv)
            raise SasvkitError(
                "fusion needs a branch of task cm too; run `sasvkit train-branch --branch cm`. For a system that "
                f"checks only the speaker and does not detect spoofs, ask with `sasvkit fuse {naming}`."
            )

    def _choose_method(self, asked: str | None) -> str:
        if not self.system.cm:
            method = UNFUSED if self.system.asv[0].task == "sasv" else ASV_ONLY
            if asked not in (None, method):
                log(f"--method {asked} is not used, since these branches include no CM.")
            return method
        if asked in WITHOUT_CM:
            raise SasvkitError(f"--method {asked} is for a system without a CM; name its branches with --branch.")
        remembered = self.stored.method if self.stored and self.stored.has_cm else None
        return asked or self.next_method or remembered or DEFAULT_METHOD

    def _is_normalised(self) -> bool:
        first, *others = self.system.sets
        for name in others:
            if self.system.describe(name) != self.branches:
                raise SasvkitError(
                    f"{name} and {first} were scored with different --as-norm settings; score them alike."
                )
        has_cohort = [self.branches[branch.name].cohort is not None for branch in self.system.asv]
        if any(has_cohort) and not all(has_cohort):
            raise SasvkitError(f"only some ASV branches scored {first} with --as-norm; score all of them alike.")
        return all(has_cohort)

    @cached_property
    def _sets(self) -> dict[str, Inputs]:
        return {name: self.system.inputs(name) for name in self.system.sets}

    def sets(self) -> dict[str, Inputs]:
        return self._sets

    def dev(self) -> Inputs | None:
        if self.dev_name not in self._sets:
            return None
        listings = [folder / "utt2spk" for folder in self.system.scored(self.dev_name)[0].data_folders]
        return replace(self._sets[self.dev_name], utt2spk_files=[path for path in listings if path.is_file()])

    def track_1(self, name: str, fusion: Fusion) -> Inputs | None:
        path = self.system.scored(name)[0].cm_trials_path
        if path is None:
            return None
        utterances = self.system.track_1_inputs(name, fusion.members("cm"))
        if utterances is None:
            raise SasvkitError(
                f"track 1 takes all of {path}, which not every CM has scored; run `sasvkit score` again, "
                "or for imported scores, fuse their files with --asv and --cm."
            )
        return utterances

    def ready_fusion(self) -> Fusion | None:
        """The stored one, where nothing else is asked for and its dev set is not at hand, as in a pack."""
        stored = self.stored
        if stored is None or not stored.operating_points or not lack_of_dev(self.dev(), self.method):
            return None
        asked = (self.method, self.costs.weights, self.rates, self.branches, self.dev_name)
        if asked != (stored.method, stored.costs.weights, stored.rates, stored.branches, stored.dev.name):
            return None
        return current_fusion(self.experiment)

    def thresholds_at_stake(self) -> Path | None:
        return self.experiment.fusion_path if self.stored and self.stored.operating_points else None

    def describe_origin(self, fusion: Fusion) -> None:
        fusion.branches = self.branches
        fusion.named_branches = bool(self.named_branches)
        if fusion.dev.eers:
            fusion.dev.name = self.dev_name
            fusion.dev.scores = self.system.score_digests(self.dev_name)
            fusion.dev.narrowband = any(scored.stamp.narrowband for scored in self.system.scored(self.dev_name))
            fusion.telephone = self._telephone_fits(fusion)

    def _telephone_fits(self, fusion: Fusion) -> dict[str, TelephoneFit]:
        """Dev's own; or else, since a fit belongs to its branch, the one that an unchanged branch had."""
        fits = {}
        for scored in self.system.scored(self.dev_name):
            name, stored = scored.branch.name, self.stored
            is_unchanged = stored and stored.branches.get(name) == fusion.branches[name]
            earlier = stored.telephone.get(name) if stored and is_unchanged else None
            if fit := scored.stamp.telephone or (None if fusion.dev.narrowband else earlier):
                fits[name] = fit
        return fits

    def store(self, fusion: Fusion, fused: dict[str, Fused], format_name: str) -> list[Path]:
        written = []
        with locked(self.experiment.fusion_folder):
            if fusion != Fusion.read(self.experiment.fusion_path):  # a pack lists the digest of this file
                fusion.write(self.experiment.fusion_path)
            for name, scores in fused.items():
                written += self._store_set(fusion, name, scores, format_name)
        if self.next_method or self.next_gate:
            with self.experiment.changing_choices() as choices:
                choices.next_method = choices.next_genuine_rejected = None
        return written

    def _store_set(self, fusion: Fusion, name: str, fused: Fused, format_name: str) -> list[Path]:
        folder = self.experiment.fusion_folder / name
        paths = {KALDI: folder / SCORES}
        if format_name != KALDI:
            paths[format_name] = folder / f"submission-{format_name}.tsv"
        with locked(folder):
            for old in folder.glob("submission-*.tsv"):
                old.unlink()
            for kind, path in paths.items():
                WRITERS[kind](path, fused)
            fused_stamp(self.system, fusion, name).write(folder / STAMP)
        return list(paths.values())
