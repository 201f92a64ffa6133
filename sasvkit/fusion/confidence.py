"""What dev's impostor trials prove about new speakers. Trials that share a speaker are not independent."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

CONFIDENCE = 0.95
NORMAL = NormalDist()
FEWEST_ERRORS = 50  # to measure how errors bunch by speaker
TAIL_SHARES = (0.4, 0.1)  # the normal tail is fitted to the mean scores of these top shares


def upper_count(count: np.ndarray | float) -> np.ndarray:
    """The upper confidence bound on the mean of a Poisson count, by Wilson and Hilferty's approximation."""
    shape = np.asarray(count) + 1.0
    bound = shape * (1 - 1 / (9 * shape) + NORMAL.inv_cdf(CONFIDENCE) / (3 * np.sqrt(shape))) ** 3
    return np.maximum(bound, -math.log(1 - CONFIDENCE))  # which is exact for a count of 0


@dataclass
class Impostors:
    """The scores (N,) of non-target or spoof trials, with numbers (N,) for the claimed speakers and the tested voices.

    A non-target's voice is numbered as a speaker. Spoofs have no `voices`, but may share `utterances`.
    """

    scores: np.ndarray
    claimed: np.ndarray
    voices: np.ndarray | None = None
    utterances: np.ndarray | None = None

    @cached_property
    def _falling(self) -> np.ndarray:
        return np.sort(self.scores)[::-1]

    @property
    def highest(self) -> float:
        return float(self._falling[0])

    @cached_property
    def speakers(self) -> int:
        return int(np.count_nonzero(np.bincount(self.claimed)))

    def threshold_passing(self, share: float) -> float:
        """The lowest threshold that passes at most that share of these trials."""
        allowed = int(share * len(self.scores) + 1e-9)
        return float(self._falling[min(allowed, len(self.scores) - 1)])

    def _variance_of_mean(self, values: np.ndarray) -> float:
        """How the mean of values (N,) would vary between sets of other speakers. A trial counts for both of its own."""
        deviations = values - values.mean()
        sides = [self.claimed] if self.voices is None else [self.claimed, self.voices]
        by_speaker = np.bincount(np.concatenate(sides), np.tile(deviations, len(sides)))
        correction = self.speakers / max(self.speakers - 1, 1)
        return correction * float(by_speaker @ by_speaker) / len(values) ** 2

    @cached_property
    def _most_independent_trials(self) -> int:
        """Two people who sound alike fail every trial together, and a set that lacks such a pair shows no sign.

        So no set is worth more trials than its claimed speakers make pairs, or than it has pairs or spoofs.
        """
        possible_pairs = max(math.comb(self.speakers, 2), 1)
        if self.voices is None:
            utterances = len(self.scores) if self.utterances is None else np.count_nonzero(np.bincount(self.utterances))
            return min(int(utterances), possible_pairs)
        first, second = np.minimum(self.claimed, self.voices), np.maximum(self.claimed, self.voices)
        pairs = np.sort(first.astype(np.int64) * (int(second.max()) + 1) + second)
        distinct_pairs = 1 + np.count_nonzero(np.diff(pairs))
        return min(int(distinct_pairs), possible_pairs)

    def independent_trials(self, rate: float) -> float:
        """The number of independent trials that would measure an error rate near `rate` as well as these do."""
        share = min(max(rate, FEWEST_ERRORS / len(self.scores)), 0.5)
        passes = (self.scores > self.threshold_passing(share)).astype(float)
        variance = self._variance_of_mean(passes)
        worth = passes.var() / variance if variance else math.inf
        return float(min(worth, self._most_independent_trials))

    def bound(self, threshold: float, rate: float) -> float:
        """The upper confidence bound on the share that passes a threshold, which was set for `rate`."""
        trials = self.independent_trials(rate)
        errors = float(np.mean(self.scores > threshold)) * trials
        return min(float(upper_count(errors)) / trials, 1.0)

    def vouched_threshold(self, rate: float) -> float | None:
        """The lowest threshold whose bound is at most `rate`; None if there are too few trials or speakers for any."""
        trials = self.independent_trials(rate)
        shares = np.arange(int(rate * len(self.scores)) + 1) / len(self.scores)
        vouched = shares[upper_count(shares * trials) / trials <= rate]
        return self.threshold_passing(vouched[-1]) if len(vouched) else None

    def data_needed(self, rate: float) -> tuple[int, int]:
        """About how many speakers and trials like these would vouch for `rate`, if none of the trials passed."""
        needed = float(upper_count(0)) / rate
        growth = max(needed / self.independent_trials(rate), 1)
        making_enough_pairs = 0.5 + math.sqrt(0.25 + 2 * needed)
        speakers = max(making_enough_pairs, self.speakers * math.sqrt(growth))
        trials = max(needed, len(self.scores) * speakers / self.speakers)  # as many for each speaker as now
        return math.ceil(speakers), math.ceil(trials)

    def _top_mean_terms(self, share: float) -> np.ndarray:
        """Each trial's term (N,) in the mean of the top `share` of the scores: their mean is that mean."""
        start = self.threshold_passing(share)
        return start + np.maximum(self.scores - start, 0) / share

    def estimated_threshold(self, rate: float, margin: float) -> float:
        """Where a normal tail, fitted to the highest scores, leaves `rate`, plus `margin` standard errors.

        Unlike the highest score, it does not hang on one pair of speakers, and it reaches rates too small to count.
        """
        wide, narrow = (self._top_mean_terms(share) for share in TAIL_SHARES)
        normal_wide, normal_narrow = (NORMAL.pdf(NORMAL.inv_cdf(share)) / share for share in TAIL_SHARES)
        steps_beyond = (-NORMAL.inv_cdf(rate) - normal_narrow) / (normal_narrow - normal_wide)
        terms = narrow + steps_beyond * (narrow - wide)
        estimate = terms.mean() + margin * math.sqrt(self._variance_of_mean(terms))
        return max(float(estimate), self.threshold_passing(rate))
