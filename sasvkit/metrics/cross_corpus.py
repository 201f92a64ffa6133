"""One countermeasure's figures on several test sets, with their average and their pooled values."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from sasvkit.base.labels import SPOOF, TARGET
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.measure import track_1_metrics
from sasvkit.metrics.scored import Scored

KEYS = ("cm_eer", "min_dcf")
Figures = dict[str, float | None]


@dataclass
class CmMeasurement:
    """The figures are None unless there are utterances of both classes."""

    figures: Figures
    bona_fide: int
    spoofs: int

    @classmethod
    def of(cls, utterances: Scored) -> CmMeasurement:
        found = track_1_metrics(utterances, Curve.of(utterances.scores, utterances.labels))
        counts = utterances.counts
        return cls({key: found.get(key) for key in KEYS}, counts[TARGET], counts[SPOOF])

    @property
    def has_both_classes(self) -> bool:
        return self.bona_fide > 0 and self.spoofs > 0

    def as_json(self) -> dict[str, Any]:
        return {**self.figures, "bonafide": self.bona_fide, "spoof": self.spoofs}


@dataclass
class CrossCorpusResult:
    """`average` weighs the sets equally, each at its own threshold. `pooled` has one threshold for all utterances."""

    sets: dict[str, CmMeasurement]
    average: Figures
    pooled: CmMeasurement

    @classmethod
    def of(cls, scored_sets: Mapping[str, Scored]) -> CrossCorpusResult:
        sets = {name: CmMeasurement.of(scored) for name, scored in scored_sets.items()}
        average: Figures = {}
        for key in KEYS:
            values = [measured.figures[key] for measured in sets.values()]
            known = [value for value in values if value is not None]
            average[key] = fmean(known) if known else None
        labels = np.concatenate([scored.labels for scored in scored_sets.values()])
        scores = np.concatenate([scored.scores for scored in scored_sets.values()])
        return cls(sets, average, CmMeasurement.of(Scored(labels, scores, are_trials=False)))

    def as_json(self) -> dict[str, Any]:
        sets = {name: measured.as_json() for name, measured in self.sets.items()}
        return {"sets": sets, "average": self.average, "pooled": self.pooled.as_json()}
