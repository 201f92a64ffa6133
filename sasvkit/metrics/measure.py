"""From labelled scores to every metric. One that cannot be had is None, with the reason beside it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET, TRIAL_LABELS
from sasvkit.metrics.chance import Skill, skill
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.scored import Scored
from sasvkit.metrics.tandem import ASVSPOOF5_RATES, AsvRates, min_tdcf, teer

# The groups that --metric names, and the keys of their figures.
METRICS = {
    "adcf": ("min_adcf", "act_adcf"),
    "eer": ("sasv_eer", "sv_eer", "spf_eer", "cm_eer"),
    "tdcf": ("min_tdcf",),
    "teer": ("teer",),
    "dcf": ("min_dcf", "act_dcf"),
    "cllr": ("cllr",),
}
TRIAL_EERS = {"sasv_eer": (NONTARGET, SPOOF), "sv_eer": (NONTARGET,), "spf_eer": (SPOOF,)}  # targets against these
TRACK_1_KEYS = ("cm_eer", "min_dcf", "act_dcf", "cllr")
TRACK_1_COSTS = CostModel("track 1", 0.95, 0, 0.05, 1, 0, 10)
# For lists without spoofs: the minDCF of VoxCeleb's papers, and that of the VoxSRC challenges.
SPEAKER_DCFS = {
    "min_dcf_p01": CostModel("VoxCeleb", 0.01, 0.99, 0, 1, 1, 0),
    "min_dcf_p05": CostModel("VoxSRC", 0.05, 0.95, 0, 1, 1, 0),
}


@dataclass
class Measurement:
    """`unavailable` says what each figure that is None would need. `asv_rates` are those behind the t-DCF.

    `threshold` is that of the actual a-DCF, with a word for where it comes from.
    `reversed` names the scores that are higher for the wrong class: "scores" for the system's, "asv" or "cm".
    """

    figures: dict[str, float | None]
    counts: list[int]
    cost_model: str
    threshold: tuple[float, str] | None = None
    unavailable: dict[str, str] = field(default_factory=dict)
    asv_rates: AsvRates | None = None
    reversed: list[str] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        threshold, origin = self.threshold or (None, None)
        return {
            **self.figures,
            "unavailable": self.unavailable,
            "threshold": threshold,
            "threshold_origin": origin,
            "asv_rates": asdict(self.asv_rates) if self.asv_rates else None,
            "reversed": self.reversed,
            "cost_model": self.cost_model,
            "trials": dict(zip(TRIAL_LABELS, self.counts)),
        }


def chosen_metrics(names: Sequence[str]) -> list[str]:
    """The groups that `names` ask for. A name is a group's (`adcf`) or any of its figures' (`min-adcf`, `sv_eer`)."""
    group_of = {}
    for group, keys in METRICS.items():
        for key in (group, *keys):
            group_of[key.replace("_", "")] = group
    words = []
    for name in names:
        words += name.lower().replace("-", "").replace("_", "").split(",")
    for word in words:
        if word not in group_of and word != "all":
            raise SasvkitError(f"unknown metric '{word}'; use {', '.join(METRICS)} or all.")
    if "all" in words:
        return list(METRICS)
    return list(dict.fromkeys(group_of[word] for word in words))


def trial_metrics(curve: Curve, costs: CostModel, threshold: float | None = None) -> dict[str, float]:
    """The a-DCFs and EERs that the curve has the classes for."""
    figures = {}
    costly_classes = [label for label, weight in enumerate(costs.weights) if weight > 0]
    if all(curve.count(label) for label in costly_classes):
        adcf = curve.adcf(costs)
        figures["min_adcf"] = float(adcf.min())
        if threshold is not None:
            figures["act_adcf"] = float(adcf[curve.index(threshold)])
    for key, negative in TRIAL_EERS.items():
        if curve.count(TARGET) and curve.count(*negative):
            figures[key] = curve.equal_error((TARGET,), negative)[0]
    return figures


def speaker_dcfs(curve: Curve) -> dict[str, float]:
    """The minDCFs of targets against non-targets, if the curve has both."""
    if not curve.count(TARGET) or not curve.count(NONTARGET):
        return {}
    return {key: float(curve.adcf(costs).min()) for key, costs in SPEAKER_DCFS.items()}


def track_1_metrics(utterances: Scored, curve: Curve) -> dict[str, float]:
    """ASVspoof5's metrics of a CM alone. The actual DCF and Cllr read the scores as log-likelihood ratios."""
    bona_fide = utterances.scores[utterances.labels == TARGET]
    spoofs = utterances.scores[utterances.labels == SPOOF]
    if not len(bona_fide) or not len(spoofs):
        return {}
    threshold = np.nextafter(TRACK_1_COSTS.bayes_threshold, -np.inf)  # the organisers accept a score that equals it
    found = trial_metrics(curve, TRACK_1_COSTS, threshold)
    nats = (np.logaddexp(0, -bona_fide).mean() + np.logaddexp(0, spoofs).mean()) / 2
    return {
        "cm_eer": found["spf_eer"],
        "min_dcf": found["min_adcf"],
        "act_dcf": found["act_adcf"],
        "cllr": float(nats / math.log(2)),
    }


def _looks_reversed(curve: Curve, figures: dict[str, float]) -> bool:
    """Targets score below one class and above none. Spoofs that outscore an ASV system's targets are no sign."""
    if max(figures.get("sv_eer", 0), figures.get("spf_eer", 0), figures.get("cm_eer", 0)) < 0.5:
        return False
    skills = [skill(curve, (TARGET,), (label,)) for label in (NONTARGET, SPOOF) if curve.count(label)]
    return Skill.REVERSED in skills and Skill.BETTER_THAN_CHANCE not in skills


def _what_is_needed(key: str, scored: Scored) -> str:
    if not scored.are_trials and key not in (*TRACK_1_KEYS, "min_tdcf"):
        return "trials, and these are utterances"
    if scored.cm is None and key in (*TRACK_1_KEYS, "min_tdcf", "teer"):
        return "CM scores (--cm)"
    if scored.asv is None and key == "teer":
        return "ASV scores (--asv)"
    absent = [name for name, count in zip(TRIAL_LABELS, scored.counts) if not count]
    if absent:
        return f"{' and '.join(absent)} trials"
    if key == "act_adcf":
        return "a threshold for this cost model (--threshold, or `fuse` with this --cost-model)"
    return "ASV error rates above zero"


def measure(
    scored: Scored,
    costs: CostModel,
    metrics: Collection[str] = ("adcf",),
    threshold: tuple[float, str] | None = None,
    asv_rates: AsvRates | None = None,
    track_1: Scored | None = None,
) -> Measurement:
    """a-DCF and the trial EERs are always measured, and the others if their group is in `metrics`.

    Trials without spoofs also get the minDCFs of speaker verification.
    The actual a-DCF is taken at `threshold`. Without `asv_rates`, t-DCF takes them from the ASV scores, or else uses
    ASVspoof5's. `track_1` has the utterances on which the CM is judged, if they are not just those of the trials.
    """
    result = Measurement({}, scored.counts, costs.name, threshold)
    asked = [key for group in metrics for key in METRICS[group]]
    found: dict[str, float | None] = {}

    if scored.are_trials:
        curve = Curve.of(scored.scores, scored.labels)
        figures = trial_metrics(curve, costs, threshold[0] if threshold else None)
        found.update(figures)
        if not curve.count(SPOOF):
            result.figures.update(speaker_dcfs(curve))
        if _looks_reversed(curve, figures):
            result.reversed.append("scores")

    if scored.cm is not None and (set(asked) & set(TRACK_1_KEYS) or not scored.are_trials):
        utterances = track_1 or scored.cm_by_utterance()
        curve = Curve.of(utterances.scores, utterances.labels)
        figures = track_1_metrics(utterances, curve)
        found.update(figures)
        if _looks_reversed(curve, figures):
            result.reversed.append("cm")

    targets, nontargets, spoofs = result.counts
    if scored.cm is not None and {"min_tdcf", "teer"} & set(asked) and spoofs and targets + nontargets:
        cm = Curve.of(scored.cm, scored.labels)
        asv = None if scored.asv is None else Curve.of(scored.asv, scored.labels)
        if asv and targets and nontargets:
            asv_rates = asv_rates or AsvRates.at_equal_error(asv)
            if "teer" in asked:
                found["teer"] = teer(asv, cm)
            if skill(asv) is Skill.REVERSED:
                result.reversed.append("asv")
        if "min_tdcf" in asked:
            result.asv_rates = asv_rates or ASVSPOOF5_RATES
            found["min_tdcf"] = min_tdcf(cm, costs, result.asv_rates)

    for key in (*METRICS["adcf"], *TRIAL_EERS, *asked):
        result.figures[key] = found.get(key)
        if result.figures[key] is None:
            result.unavailable[key] = _what_is_needed(key, scored)
    return result
