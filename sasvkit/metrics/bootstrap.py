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
DRAWS_AT_ONCE = 16

Draws = dict[str, np.ndarray]  # each figure in each draw; NaN where a draw lacks one of its classes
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


def _times_drawn(speaker_count: int, draws: int) -> Iterator[np.ndarray]:
    """Batches (speakers, draws) of how often each draw takes each speaker."""
    rng = np.random.default_rng(0)
    for start in range(0, draws, DRAWS_AT_ONCE):
        batch = np.empty((speaker_count, min(DRAWS_AT_ONCE, draws - start)), np.int32)
        for column in batch.T:
            column[:] = np.bincount(rng.integers(speaker_count, size=speaker_count), minlength=speaker_count)
        yield batch


def _resampled_curves(scored: Scored, speakers: np.ndarray, draws: int) -> Iterator[Curve]:
    """One curve for each draw of speakers with replacement, and none if there is only one speaker."""
    from scipy.sparse import csr_array  # here, so that a plain evaluation starts quickly

    speakers = np.unique(speakers, return_inverse=True)[1]
    speaker_count = int(speakers.max()) + 1
    if speaker_count == 1:
        return
    # Each speaker's trials are counted once by class and bin, so that a draw only has to weigh those counts.
    thresholds = _thresholds(scored)
    bins = scored.labels.astype(np.int64) * len(thresholds) + thresholds.searchsorted(scored.scores)
    counts = csr_array((np.ones(len(bins), np.int32), (bins, speakers)), shape=(3 * len(thresholds), speaker_count))
    for batch in _times_drawn(speaker_count, draws):
        for drawn in (counts @ batch).T:
            yield Curve(thresholds, drawn.reshape(3, -1).cumsum(1, dtype=np.int64))


def trial_draws(scored: Scored, speakers: np.ndarray, costs: CostModel, draws: int) -> Draws:
    """The minimum costs and the EERs in each draw. `speakers` (N,) numbers each trial's claimed speaker.

    Only the speakers decide what is drawn, so the draws of two systems on the same trials are paired.
    """
    drawn: Draws = defaultdict(lambda: np.full(draws, np.nan))
    has_spoofs = scored.counts[SPOOF] > 0
    for number, curve in enumerate(_resampled_curves(scored, speakers, draws)):
        figures = trial_metrics(curve, costs)
        if not has_spoofs:
            figures |= speaker_dcfs(curve)
        for key, value in figures.items():
            drawn[key][number] = value
    return dict(drawn)


def cm_draws(scored: Scored, speakers: np.ndarray, costs: CostModel, draws: int) -> Draws:
    """CM-EER in each draw. An utterance goes with the speaker whose voice it has or imitates, if that is known."""
    own_speaker_first = np.argsort(scored.labels == NONTARGET, kind="stable")
    ordered = scored.take(own_speaker_first)
    utterance_speakers = speakers[own_speaker_first][ordered.utterance_rows()]
    found = trial_draws(ordered.cm_by_utterance(), utterance_speakers, costs, draws)
    return {"cm_eer": found["spf_eer"]} if "spf_eer" in found else {}


def intervals_of(drawn: Draws) -> Intervals:
    return {key: np.nanpercentile(values, [2.5, 97.5]).tolist() for key, values in drawn.items()}
