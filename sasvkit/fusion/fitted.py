"""A rule with all that dev decided: its parameters and its decision thresholds."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import numpy as np

from sasvkit.base.errors import SasvkitError
from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.base.storage import Record, digest, read_record, write_record
from sasvkit.fusion.rules import COSINE_LIMIT, UNFUSED, DevScores, Parameters, rule_named
from sasvkit.metrics.costs import CostModel, cost_model
from sasvkit.metrics.curve import Curve, equal_error_point
from sasvkit.report.text_table import TextTable

STRICT_FALSE_ACCEPTS = 0.01
OPERATING_POINTS = {
    "strict": "at most 1% of non-targets and of spoofs accepted",
    "adcf": "minimum a-DCF",
    "bayes": "Bayes threshold of the cost model",
}


def _check_range(method: str, asv: np.ndarray, normalised: bool) -> None:
    if rule_named(method).needs_cosines and (normalised or np.abs(asv).max() > COSINE_LIMIT):
        found = "are AS-normalised" if normalised else f"run from {asv.min():.4g} to {asv.max():.4g}"
        raise SasvkitError(f"{method} needs ASV cosines, within -1 to 1, but these {found}; use llr, cascade or sum.")


def _operating_points(scores: np.ndarray, labels: np.ndarray, costs: CostModel, is_llr: bool) -> dict[str, Record]:
    curve = Curve.of(scores, labels)
    rates = {
        "miss": curve.misses(TARGET),
        "nontarget": curve.false_accepts(NONTARGET),
        "spoof": curve.false_accepts(SPOOF),
    }
    safe = np.maximum(rates["nontarget"], rates["spoof"]) <= STRICT_FALSE_ACCEPTS + 1e-12
    # Of the safe thresholds with the fewest misses, the highest: it costs no target and accepts fewer impostors.
    strict = np.flatnonzero(safe & (rates["miss"] == rates["miss"][safe].min()))[-1]
    thresholds = {"strict": curve.cut(int(strict)), "adcf": curve.cut(int(curve.adcf(costs).argmin()))}
    if is_llr:
        thresholds["bayes"] = costs.bayes_threshold
    return {
        name: {"threshold": value, **{kind: float(rate[curve.index(value)]) for kind, rate in rates.items()}}
        for name, value in thresholds.items()
    }


@dataclass
class Fusion:
    """`branches` has each branch's task, digest and cohort; `dev` has the set's name and the digests of its scores."""

    method: str
    cost_model: str
    parameters: Parameters = field(default_factory=dict)
    operating_points: dict[str, Record] = field(default_factory=dict)
    equal_error_thresholds: dict[str, float] = field(default_factory=dict)
    normalised: bool = False
    branches: dict[str, Record] = field(default_factory=dict)
    dev: Record = field(default_factory=dict)

    @classmethod
    def fit(cls, method: str, dev: DevScores | None, costs: CostModel, normalised: bool = False) -> "Fusion":
        """Without a dev set that has all three classes, a rule that fits nothing still works, with no threshold."""
        rule, fusion = rule_named(method), cls(method, costs.name, normalised=normalised)
        if dev is None or dev.missing_classes:
            if rule.fit:
                lack = f"dev has no {dev.missing_classes[0]} trials" if dev else "there are no labelled dev scores"
                remedy = "score data/dev/trials first, or give --dev-asv, --dev-cm and --dev-key"
                raise SasvkitError(f"{method} is fitted on dev, but {lack}; {remedy}.")
            return fusion
        _check_range(method, dev.asv, normalised)
        fusion.parameters = rule.fit(dev, costs) if rule.fit else {}
        fusion.operating_points = _operating_points(fusion.apply(dev.asv, dev.cm), dev.labels, costs, method == "llr")
        fusion.dev = {"trials": np.bincount(dev.labels, minlength=3).tolist()}
        if method != UNFUSED:
            classes = {"asv": dev.speakers(dev.asv), "cm": dev.spoofs(dev.cm)}
            fusion.equal_error_thresholds = {name: equal_error_point(*pair)[1] for name, pair in classes.items()}
        return fusion

    def apply(self, asv: np.ndarray, cm: np.ndarray) -> np.ndarray:
        _check_range(self.method, asv, self.normalised)
        return rule_named(self.method).apply(asv.astype(np.float64), cm.astype(np.float64), self.parameters)

    def best_case(self, cm: np.ndarray) -> np.ndarray:
        """The highest score that any ASV score could give beside each CM score."""
        rule = rule_named(self.method)
        candidates = [1e30] if self.normalised else [-1.0, 1.0, rule.turning_point(self.parameters)]
        return np.max([self.apply(np.full(len(cm), asv), cm) for asv in candidates], axis=0)

    def actual_threshold(self, costs: CostModel) -> tuple[float, str] | None:
        """Where the actual a-DCF is taken, and that point's name."""
        if self.method == "llr":
            return costs.bayes_threshold, "Bayes"
        return (self.operating_points["adcf"]["threshold"], "dev") if self.operating_points else None

    @property
    def costs(self) -> CostModel:
        return cost_model(self.cost_model)

    @property
    def digest(self) -> str:
        return digest(asdict(self))

    def write(self, path: Path, **extra: object) -> None:
        write_record(path, {**asdict(self), **extra})

    @classmethod
    def read(cls, path: Path) -> "Fusion | None":
        if not (record := read_record(path)):
            return None
        if missing := [entry.name for entry in fields(cls) if entry.name not in record]:
            raise SasvkitError(f"{path} lacks `{missing[0]}`; run `sasvkit fuse --method` again.")
        return cls(**{entry.name: record[entry.name] for entry in fields(cls)})


def operating_point_table(fusion: Fusion) -> TextTable:
    rows = [
        [name, f"{point['threshold']:.4f}", *(f"{point[kind]:.2%}" for kind in ("miss", "nontarget", "spoof"))]
        for name, point in sorted(fusion.operating_points.items(), reverse=True)
    ]
    headers = ["Operating point", "Threshold", "Targets missed", "Non-targets accepted", "Spoofs accepted"]
    return TextTable(
        f"Thresholds of {fusion.method}, with their error rates on {fusion.dev.get('name', 'dev')}", headers, rows
    )
