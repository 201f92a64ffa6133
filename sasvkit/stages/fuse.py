"""`fuse`: the one way from branches' scores to fused ones. An experiment and plain files each feed it as a Job."""

from abc import ABC, abstractmethod
from pathlib import Path

from sasvkit.base.console import log
from sasvkit.base.errors import SasvkitError
from sasvkit.base.records import WantedRates
from sasvkit.fusion.comparison import Comparison, compare_rules
from sasvkit.fusion.fitted import Fusion
from sasvkit.fusion.fitting import fit_fusion
from sasvkit.fusion.inputs import Inputs, lack_of_dev
from sasvkit.fusion.rules import DEFAULT_METHOD
from sasvkit.fusion.submissions import TRACK_1, Fused
from sasvkit.metrics.costs import CostModel


class Job(ABC):
    """What is to be fused and how, and where the results go."""

    method: str
    costs: CostModel
    rates: WantedRates
    normalised: bool = False  # whether the ASV scores are AS-normalised
    dev_name: str = "dev"
    dev_was_asked_for: bool
    dev_remedy: str  # how to get dev scores
    keeping_remedy: str  # how to go on without them, and keep the stored thresholds

    @abstractmethod
    def dev(self) -> Inputs | None:
        """The scores to fit on."""

    @abstractmethod
    def sets(self) -> dict[str, Inputs]:
        """The scores to fuse, by the name of their set."""

    @abstractmethod
    def track_1(self, name: str, fusion: Fusion) -> Inputs | None:
        """The CMs' scores of a set's utterances, if they have more than those that its trials test."""

    @abstractmethod
    def ready_fusion(self) -> Fusion | None:
        """A stored fusion, if it is to be applied instead of a new one."""

    @abstractmethod
    def thresholds_at_stake(self) -> Path | None:
        """The file with the thresholds that a new fusion would replace."""

    @abstractmethod
    def describe_origin(self, fusion: Fusion) -> None:
        """Note in a new fusion which branches and which set it was fitted on."""

    @abstractmethod
    def store(self, fusion: Fusion, fused: dict[str, Fused], format_name: str) -> list[Path]:
        """Write the fusion and each set's scores, and return the paths of the scores."""


def _protect_thresholds(job: Job, lack: str) -> None:
    """Refuse to replace stored thresholds, when there are no new ones for the reason `lack`."""
    if stored := job.thresholds_at_stake():
        raise SasvkitError(
            f"this would erase the thresholds in {stored} and give no new ones, since {lack}; "
            f"{job.dev_remedy}, or {job.keeping_remedy}."
        )


def _fit(job: Job) -> Fusion:
    dev = job.dev()
    lack = lack_of_dev(dev, job.method)
    if lack:
        _protect_thresholds(job, lack)
    if lack and job.dev_was_asked_for:
        raise SasvkitError(f"no thresholds can be fitted, since {lack}; {job.dev_remedy}.")
    fusion = fit_fusion(job.method, dev, job.costs, job.normalised, job.rates)
    job.describe_origin(fusion)
    if lack:
        log(f"No threshold is fitted, since {lack}.")
    return fusion


def _apply(job: Job, fusion: Fusion, name: str, inputs: Inputs, format_name: str) -> Fused:
    asv, cm = fusion.joined(inputs)
    fused = Fused(inputs.trials, fusion.apply(asv, cm))
    if inputs.cm:
        fused.asv, fused.cm = asv, cm
    if format_name == TRACK_1:
        if not inputs.cm:
            raise SasvkitError("track 1 takes a CM's scores, and this system has no CM; use --format asvspoof5.")
        utterances = job.track_1(name, fusion) or inputs.cm_by_utterance()
        fused.track_1 = utterances.trials.test, fusion.join("cm", utterances.cm)
    return fused


def fuse(job: Job, format_name: str) -> tuple[Fusion, list[Path]]:
    """The fusion and the score files that it wrote. Nothing is written until nothing more can be refused."""
    sets = job.sets()
    fusion = job.ready_fusion()
    if fusion is None:
        fusion = _fit(job)
    elif not fusion.operating_points:
        _protect_thresholds(job, "the stored fusion has none")
    fused = {name: _apply(job, fusion, name, inputs, format_name) for name, inputs in sets.items()}
    return fusion, job.store(fusion, fused, format_name)


def compare(job: Job) -> Comparison:
    dev = job.dev()
    if lack := lack_of_dev(dev, DEFAULT_METHOD):
        raise SasvkitError(f"the rules are compared on dev, but {lack}; {job.dev_remedy}.")
    assert dev
    if not dev.cm:
        raise SasvkitError("the rules join ASV and CM scores, and this system has no CM; name both with --branch.")
    sets = {job.dev_name: dev}
    for name, inputs in job.sets().items():
        if inputs.trials.labels is None:
            log(f"Left out {name}, since {inputs.trials.path} has no labels.")
        else:
            sets[name] = inputs
    return compare_rules(sets, job.dev_name, job.costs, job.normalised)
