"""95% intervals from a bootstrap over speakers, whose trials are far from independent."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from sasvkit.base.labels import TARGET
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.measure import Scored, trial_metrics

THRESHOLDS_A_CLASS = 2000  # past that many distinct scores, the replicates use quantiles as thresholds


def _thresholds(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Scores that bound each bin from above. A target's score and the one below it are where metrics change."""
    distinct, chosen = np.unique(scores), [scores.max(keepdims=True)]
    for members in (labels == TARGET, labels != TARGET):
        own = np.unique(scores[members])
        own = own[:: len(own) // THRESHOLDS_A_CLASS + 1]
        chosen += [own, distinct[(distinct.searchsorted(own) - 1).clip(min=0)]]
    return np.unique(np.concatenate([[-np.inf], *chosen]))


def _replicate(
    scores: np.ndarray,
    labels: np.ndarray,
    speakers: np.ndarray,
    draws: int,
    metrics: Callable[[Curve], dict[str, float]],
) -> dict[str, list[float]]:
    speakers = np.unique(speakers, return_inverse=True)[1]
    count, thresholds = int(speakers.max()) + 1, _thresholds(scores, labels)
    cells = labels.astype(np.int64) * len(thresholds) + thresholds.searchsorted(scores)
    groups, sizes = np.unique(cells * count + speakers, return_counts=True)
    cells, speakers = np.divmod(groups, count)
    values, rng = defaultdict(list), np.random.default_rng(0)
    for _ in range(draws if count > 1 else 0):
        times = np.bincount(rng.integers(count, size=count), minlength=count)
        counts = np.bincount(cells, sizes * times[speakers], 3 * len(thresholds)).astype(np.int64)
        for key, value in metrics(Curve(thresholds, counts.reshape(3, -1).cumsum(1))).items():
            values[key].append(value)
    return {key: np.percentile(drawn, [2.5, 97.5]).tolist() for key, drawn in values.items()}


def intervals(scored: Scored, speakers: np.ndarray, costs: CostModel, draws: int) -> dict[str, list[float]]:
    """`speakers` numbers each trial's claimed speaker. An utterance goes with the speaker of its likeliest trial."""
    result: dict[str, list[float]] = {}
    if scored.trials.enrol is not None:
        result |= _replicate(scored.scores, scored.labels, speakers, draws, lambda curve: trial_metrics(curve, costs))
    if scored.cm is not None:
        order = np.argsort(scored.labels % 2, kind="stable")  # target and spoof trials claim the voice's own speaker
        ordered = scored.take(order)
        own = speakers[order][ordered.utterance_rows]
        found = _replicate(*ordered.per_utterance(), own, draws, lambda curve: trial_metrics(curve, costs))
        result |= {"cm_eer": found["spf_eer"]} if "spf_eer" in found else {}
    return result
