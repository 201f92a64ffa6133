"""95% intervals from a bootstrap over speakers, since the trials of one speaker are far from independent."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from sasvkit.base.labels import NONTARGET, SPOOF, TARGET
from sasvkit.metrics.costs import CostModel
from sasvkit.metrics.curve import Curve
from sasvkit.metrics.measure import speaker_dcfs, trial_metrics
from sasvkit.metrics.scored import Scored

THRESHOLDS_PER_CLASS = 2000  # past that many distinct scores, the draws use quantiles as thresholds

Intervals = dict[str, list[float]]


def _thresholds(scored: Scored) -> np.ndarray:
    """The upper edges of the bins that scores are counted in. Each chosen score gets a bin of its own."""
    distinct = np.unique(scored.scores)
    edges = [np.array([-np.inf, distinct[-1]])]
    for members in (scored.labels == TARGET, scored.labels != TARGET):
        own = np.unique(scored.scores[members])
        chosen = own[:: len(own) // THRESHOLDS_PER_CLASS + 1]
        one_below = (distinct.searchsorted(chosen) - 1).clip(min=0)
        edges += [chosen, distinct[one_below]]
    return np.unique(np.concatenate(edges))


def _resampled_curves(scored: Scored, speakers: np.ndarray, draws: int) -> Iterator[Curve]:
    """One curve for each draw of speakers with replacement, and none if there is only one speaker."""
    speakers = np.unique(speakers, return_inverse=True)[1]
    speaker_count = int(speakers.max()) + 1
    if speaker_count == 1:
        return
    # Each speaker's trials are counted once by class and bin, so that a draw only has to weigh those counts.
    thresholds = _thresholds(scored)
    bins = scored.labels.astype(np.int64) * len(thresholds) + thresholds.searchsorted(scored.scores)
    groups, group_sizes = np.unique(bins * speaker_count + speakers, return_counts=True)
    group_bins, group_speakers = np.divmod(groups, speaker_count)
    rng = np.random.default_rng(0)
    for _ in range(draws):
        times_drawn = np.bincount(rng.integers(speaker_count, size=speaker_count), minlength=speaker_count)
        counts = np.bincount(group_bins, group_sizes * times_drawn[group_speakers], minlength=3 * len(thresholds))
        yield Curve(thresholds, counts.astype(np.int64).reshape(3, -1).cumsum(1))


def trial_intervals(scored: Scored, speakers: np.ndarray, costs: CostModel, draws: int) -> Intervals:
    """The intervals of the minimum costs and the EERs. `speakers` (N,) numbers each trial's claimed speaker."""
    drawn = defaultdict(list)
    has_spoofs = scored.counts[SPOOF] > 0
    for curve in _resampled_curves(scored, speakers, draws):
        figures = trial_metrics(curve, costs)
        if not has_spoofs:
            figures |= speaker_dcfs(curve)
        for key, value in figures.items():
            drawn[key].append(value)
    return {key: np.percentile(values, [2.5, 97.5]).tolist() for key, values in drawn.items()}


def cm_intervals(scored: Scored, speakers: np.ndarray, costs: CostModel, draws: int) -> Intervals:
    """The interval of CM-EER. An utterance goes with the speaker whose voice it has or imitates, if that is known."""
    own_speaker_first = np.argsort(scored.labels == NONTARGET, kind="stable")
    ordered = scored.take(own_speaker_first)
    utterance_speakers = speakers[own_speaker_first][ordered.utterance_rows()]
    found = trial_intervals(ordered.cm_by_utterance(), utterance_speakers, costs, draws)
    return {"cm_eer": found["spf_eer"]} if "spf_eer" in found else {}
