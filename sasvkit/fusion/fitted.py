"""A fusion rule with all that dev decided: the branches' weights, the rule's parameters and the thresholds."""

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import SPOOF
from sasvkit.base.records import FusionDev, FusionRecord
from sasvkit.base.storage import digest
from sasvkit.fusion.ensemble import BranchScores, join
from sasvkit.fusion.inputs import Inputs
from sasvkit.fusion.rules import ASV_ONLY, UNFUSED, WITHOUT_CM, DevScores, are_cosines, rule_named
from sasvkit.fusion.thresholds import STRICT, cheapest_threshold, operating_point, percent
from sasvkit.metrics.costs import CostModel, cost_model
from sasvkit.metrics.curve import Curve

HUGE_SCORE = 1e30  # AS-normalised scores have no upper limit


class Fusion(FusionRecord):
    """The stored record, with the means to fit and to apply it."""

    @classmethod
    def unfitted(cls, method: str, costs: CostModel, normalised: bool = False) -> Fusion:
        """With no thresholds. A rule that has no parameters can be applied like this."""
        return cls(
            method=method,
            cost_model=costs.name,
            parameters={},
            operating_points={},
            equal_error_thresholds={},
            normalised=normalised,
            branches={},
            dev=FusionDev(),
        )

    @classmethod
    def fit(cls, method: str, dev: DevScores, costs: CostModel, normalised: bool = False) -> Fusion:
        """Fit the rule and all thresholds but `strict` to one ASV and one CM score for each dev trial."""
        rule = rule_named(method)
        fusion = cls.unfitted(method, costs, normalised)
        fusion._check_range(dev.asv)
        if rule.fit:
            fusion.parameters = rule.fit(dev, costs)
        fusion._fit_thresholds(fusion.apply(dev.asv, dev.cm), dev.labels)
        if method != UNFUSED:
            fusion.equal_error_thresholds["asv"] = dev.speaker_threshold(dev.asv)
        if fusion.has_cm:
            fusion.equal_error_thresholds["cm"] = dev.spoof_threshold(dev.cm)
        fusion.dev.trials = np.bincount(dev.labels, minlength=3).tolist()
        return fusion

    def _fit_thresholds(self, fused: np.ndarray, labels: np.ndarray) -> None:
        curve = Curve.of(fused, labels)
        deciding = curve
        if not self.checks_spoofs:  # a threshold that kept out good imitations would keep out the speaker too
            deciding = Curve.of(fused[labels != SPOOF], labels[labels != SPOOF])
        thresholds = {"adcf": cheapest_threshold(deciding, self.costs)}
        if rule_named(self.method).gives_llrs:
            thresholds["bayes"] = self.costs.bayes_threshold
        self.operating_points = {name: operating_point(curve, value) for name, value in thresholds.items()}

    @property
    def costs(self) -> CostModel:
        return cost_model(self.cost_model)

    @property
    def has_cm(self) -> bool:
        return self.method not in WITHOUT_CM

    @property
    def checks_spoofs(self) -> bool:
        """False for a system of ASV branches alone, which must never claim that speech is genuine."""
        return self.method != ASV_ONLY

    @property
    def digest(self) -> str:
        """Fields at their defaults are left out, so that adding one to the record makes no stored scores stale."""
        return digest(self.model_dump(exclude_defaults=True))

    def meaning_of(self, operating_point: str) -> str:
        if operating_point == "bayes":
            return "Bayes threshold of the cost model"
        if operating_point != STRICT:
            return "minimum a-DCF" if self.checks_spoofs else "minimum cost of misses and accepted non-targets"
        spoofs = f" and {percent(self.rates.spoof)} of spoofs" if self.checks_spoofs else ""
        return f"set to accept at most {percent(self.rates.nontarget)} of non-targets{spoofs}"

    def members(self, *tasks: str) -> list[str]:
        """The names of those tasks' branches that `join` needs. The ones of weight zero are left out."""
        names = {name for name, branch in self.branches.items() if branch.task in tasks}
        for ensemble in self.ensembles.values():
            names -= {name for name, weight in ensemble.weights.items() if weight == 0}
        return sorted(names)

    def join(self, task: str, scores: BranchScores) -> np.ndarray:
        """The one "asv" or "cm" score (N,) that the rule takes, from that task's scores (N,) by branch name.

        Branches of task sasv are joined as "asv".
        """
        return join(scores, self.ensembles.get(task))

    def joined(self, inputs: Inputs) -> tuple[np.ndarray, np.ndarray]:
        """The ASV and the CM score (N,) of each trial. Without a CM, the second is zero."""
        asv = self.join("asv", inputs.asv)
        return asv, self.join("cm", inputs.cm) if inputs.cm else np.zeros_like(asv)

    def _check_range(self, asv: np.ndarray) -> None:
        if rule_named(self.method).needs_cosines and (self.normalised or not are_cosines(asv)):
            found = "are AS-normalised" if self.normalised else f"run from {asv.min():.4g} to {asv.max():.4g}"
            raise SasvkitError(
                f"{self.method} needs ASV cosines, within -1 to 1, but these {found}; use llr, cascade or sum."
            )

    def apply(self, asv: np.ndarray, cm: np.ndarray) -> np.ndarray:
        """The fused scores (N,) of joined ASV and CM scores (N,)."""
        self._check_range(asv)
        return rule_named(self.method).apply(asv.astype(np.float64), cm.astype(np.float64), self.parameters)

    def best_case(self, cm: np.ndarray) -> np.ndarray:
        """The highest fused score (N,) that any ASV score could give beside each CM score (N,)."""
        turning_point = rule_named(self.method).turning_point(self.parameters)
        candidates = [HUGE_SCORE] if self.normalised else [-1.0, 1.0, turning_point]
        return np.max([self.apply(np.full(len(cm), asv), cm) for asv in candidates], axis=0)

    def actual_threshold(self, costs: CostModel) -> tuple[float, str] | None:
        """Where the actual a-DCF under `costs` is taken, and its origin. A threshold of other costs will not do."""
        if rule_named(self.method).gives_llrs:
            return costs.bayes_threshold, "Bayes"
        if not self.operating_points or costs.weights != self.costs.weights:
            return None
        return self.operating_points["adcf"].threshold, "dev" if self.checks_spoofs else "dev without spoofs"
