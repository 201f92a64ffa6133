"""From labelled scores to every metric. One that cannot be had is None, with a note that says why."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET, TRIAL_LABELS
from sasvkit.base.storage import Record
from sasvkit.kaldi.columns import encode
from sasvkit.kaldi.trials import Trials
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.tandem import ORGANISERS_ASV_RATES, min_tdcf, teer

METRICS = {
    "adcf": ("min_adcf", "act_adcf"),
    "eer": ("sasv_eer", "sv_eer", "spf_eer", "cm_eer"),
    "tdcf": ("min_tdcf",),
    "teer": ("teer",),
    "dcf": ("min_dcf", "act_dcf"),
    "cllr": ("cllr",),
}
EER_CLASSES = {"sasv_eer": (NONTARGET, SPOOF), "sv_eer": (NONTARGET,), "spf_eer": (SPOOF,)}
TRACK_1 = CostModel("track 1", 0.95, 0, 0.05, 1, 0, 10)


def chosen_metrics(names: Sequence[str]) -> list[str]:
    """A metric is asked for by its group (`adcf`) or by any of its results (`min-adcf`, `sv_eer`)."""
    groups = {key.replace("_", ""): group for group, keys in METRICS.items() for key in (group, *keys)}
    words = [word for name in names for word in name.lower().replace("-", "").replace("_", "").split(",")]
    if unknown := [word for word in words if word not in groups and word != "all"]:
        raise SasvkitError(f"unknown metric '{unknown[0]}'; use {', '.join(METRICS)} or all.")
    return list(METRICS) if "all" in words else list(dict.fromkeys(groups[word] for word in words))


@dataclass
class Scored:
    """Labelled trials with the system's scores and, where known, its parts'. `threshold` comes with its origin."""

    trials: Trials
    scores: np.ndarray
    asv: np.ndarray | None = None
    cm: np.ndarray | None = None
    threshold: tuple[float, str] | None = None

    @property
    def labels(self) -> np.ndarray:
        assert self.trials.labels is not None
        return self.trials.labels

    @cached_property
    def utterance_rows(self) -> np.ndarray:
        """Each test utterance's first trial."""
        return np.unique(encode(self.trials.test)[0], return_index=True)[1]

    def per_utterance(self) -> tuple[np.ndarray, np.ndarray]:
        """The CM's scores and labels, TARGET standing for bona fide."""
        assert self.cm is not None
        return self.cm[self.utterance_rows], np.where(self.labels[self.utterance_rows] == SPOOF, SPOOF, TARGET)

    def take(self, rows: np.ndarray) -> "Scored":
        asv, cm = (None if part is None else part[rows] for part in (self.asv, self.cm))
        return replace(self, trials=self.trials.take(rows), scores=self.scores[rows], asv=asv, cm=cm)


def trial_metrics(curve: Curve, costs: CostModel, threshold: float | None = None) -> dict[str, float]:
    """Those that the curve has the classes for."""
    present = [curve.count(label) > 0 for label in range(3)]
    result = {}
    if all(has or not weight for has, weight in zip(present, costs.weights)):
        cost = curve.adcf(costs)
        result["min_adcf"] = float(cost.min())
        if threshold is not None:
            result["act_adcf"] = float(cost[curve.index(threshold)])
    for key, unwanted in EER_CLASSES.items():
        if present[TARGET] and any(present[label] for label in unwanted):
            result[key] = curve.equal_error((TARGET,), unwanted)[0]
    return result


def countermeasure_metrics(scores: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """ASVspoof5's track 1. The actual DCF and Cllr read the scores as log-likelihood ratios."""
    genuine, spoofed = scores[labels == TARGET], scores[labels == SPOOF]
    if not len(genuine) or not len(spoofed):
        return {}
    found = trial_metrics(Curve.of(scores, labels), TRACK_1, np.nextafter(TRACK_1.bayes_threshold, -np.inf))
    cllr = (np.logaddexp(0, -genuine).mean() + np.logaddexp(0, spoofed).mean()) / (2 * math.log(2))
    return {"cm_eer": found["spf_eer"], "min_dcf": found["min_adcf"], "act_dcf": found["act_adcf"], "cllr": float(cllr)}


def _why_not(key: str, scored: Scored, counts: np.ndarray) -> str:
    if scored.trials.enrol is None and key not in ("cm_eer", "min_dcf", "act_dcf", "cllr", "min_tdcf"):
        return "trials, and these are utterances"
    if key in ("cm_eer", "min_tdcf", "teer", *METRICS["dcf"], "cllr") and scored.cm is None:
        return "CM scores (--cm)"
    if key == "teer" and scored.asv is None:
        return "ASV scores (--asv)"
    if absent := [name for name, count in zip(TRIAL_LABELS, counts) if not count]:
        return f"{' and '.join(absent)} trials"
    return "a threshold (--threshold)" if key == "act_adcf" else "ASV error rates above zero"


def measure(
    scored: Scored,
    costs: CostModel,
    metrics: Collection[str] = ("adcf",),
    asv_rates: tuple[float, ...] = ORGANISERS_ASV_RATES,
) -> Record:
    """a-DCF and the trial EERs are always there; the others only if their group is in `metrics`."""
    counts = np.array([np.count_nonzero(scored.labels == label) for label in range(3)])
    found: dict[str, float | None] = {}
    if scored.trials.enrol is not None:
        found |= trial_metrics(
            Curve.of(scored.scores, scored.labels), costs, scored.threshold[0] if scored.threshold else None
        )
    if scored.cm is not None and {"eer", "dcf", "cllr"} & set(metrics):
        found |= countermeasure_metrics(*scored.per_utterance())
    if scored.cm is not None and {"tdcf", "teer"} & set(metrics) and counts[SPOOF] and counts[:SPOOF].any():
        cm = Curve.of(scored.cm, scored.labels)
        found["min_tdcf"] = min_tdcf(cm, costs, asv_rates)
        if "teer" in metrics and scored.asv is not None and counts.all():
            found["teer"] = teer(Curve.of(scored.asv, scored.labels), cm)
    keys = dict.fromkeys([*METRICS["adcf"], *EER_CLASSES, *(key for group in metrics for key in METRICS[group])])
    result: Record = {key: found.get(key) for key in keys}
    result["unavailable"] = {key: _why_not(key, scored, counts) for key in keys if result[key] is None}
    result["threshold"], result["threshold_origin"] = scored.threshold or (None, None)
    return result | {"cost_model": costs.name, "trials": dict(zip(TRIAL_LABELS, counts.tolist()))}
