"""Speaker scores of telephone audio, on the scale of wideband ones, so that the same thresholds hold for both.

A telephone moves every embedding the same way. A true speaker then scores too low against a wideband enrolment, and
any two callers score too high against each other. Nuisance attribute projection (Solomonoff et al., 2005) takes out
the directions of that move, and a straight line brings the non-targets' scores back to where they were.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from sasvkit.base.records import TelephoneFit
from sasvkit.scoring.pooling import unit

DIRECTIONS = 8
MOST_REMOVED = 0.25  # of an embedding's dimensions
SPEAKER_GROUPS = 12
SHOULDER, TAIL = 0.7, 0.95  # quantiles of non-targets; lower ones mostly compare a man with a woman
SHARES_MOVED = (0.3, 0.6)  # below the first an enrolment counts as wideband, and above the second as a call


@dataclass
class TelephoneCopies:
    """Utterances' unit embeddings (N, E) as they are and through a telephone, and numbers (N,) for who and how."""

    wideband: np.ndarray
    telephone: np.ndarray
    speakers: np.ndarray
    lines: np.ndarray

    def projection(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean (E,) of some wideband embeddings, and the directions (K, E) in which a telephone moves them."""
        moves = self.telephone[rows] - self.wideband[rows]
        count = min(DIRECTIONS, int(MOST_REMOVED * moves.shape[1]))
        return self.wideband[rows].mean(axis=0), np.linalg.svd(moves, full_matrices=False).Vh[:count]


def _project(vectors: np.ndarray, mean: np.ndarray, directions: np.ndarray) -> np.ndarray:
    centred = vectors - mean
    return unit(centred - centred @ directions.T @ directions)


def _shoulder_and_tail(scores: np.ndarray) -> tuple[float, float]:
    shoulder, tail = np.quantile(scores, [SHOULDER, TAIL])
    return float(shoulder), float(scores[scores >= tail].mean())


def _line_onto(reference: np.ndarray, scores: np.ndarray) -> tuple[float, float]:
    """The slope and the offset that give `scores` the upper tail of `reference`."""
    wanted_shoulder, wanted_tail = _shoulder_and_tail(reference)
    shoulder, tail = _shoulder_and_tail(scores)
    slope = (wanted_tail - wanted_shoulder) / max(tail - shoulder, 1e-6)
    return slope, wanted_tail - slope * tail


def fit_telephone(copies: TelephoneCopies, score_pairs: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> TelephoneFit:
    """`score_pairs(first, second)` gives the branch's usual scores (P,) of those rows of `copies.wideband`.

    Each pair is scored with a projection that has heard neither speaker, as will be so in use.
    """
    groups = copies.speakers % SPEAKER_GROUPS
    pairs, one_call, two_calls = [], [], []
    for one, other in combinations(np.unique(groups), 2):
        projection = copies.projection((groups != one) & (groups != other))
        wideband, telephone = (_project(own, *projection) for own in (copies.wideband, copies.telephone))
        is_pair = np.outer(groups == one, groups == other)
        first, second = np.nonzero(is_pair | is_pair.T)
        pairs.append((first, second))
        one_call.append(np.vecdot(wideband[first], telephone[second]))
        two_calls.append(np.vecdot(telephone[first], telephone[second]))
    first, second = np.hstack(pairs)
    usual = score_pairs(first, second)
    same_line = copies.lines[first] == copies.lines[second]  # the worst case, and the usual one in a call centre
    mean, directions = copies.projection(np.arange(len(groups)))
    return TelephoneFit(
        mean=mean.tolist(),
        move=(copies.telephone.mean(axis=0) - mean).tolist(),
        directions=directions.tolist(),
        wideband_enrolment=_line_onto(usual, np.concatenate(one_call)),
        telephone_enrolment=_line_onto(usual[same_line], np.concatenate(two_calls)[same_line]),
    )


def telephone_score(fit: TelephoneFit, enrolment: np.ndarray, test: np.ndarray) -> float:
    """The score of a telephone recording's embedding (E,) against an enrolment's, which may be of either kind."""
    mean, move = np.array(fit.mean), np.array(fit.move)
    first, second = _project(
        np.stack([enrolment, test]), mean, np.reshape(fit.directions, (len(fit.directions), len(mean)))
    )
    # A stored enrolment does not say how it was recorded, but its embedding shows how far it has made the move.
    share_moved = (enrolment - mean) @ move / max(move @ move, 1e-12)
    scores = [slope * (first @ second) + offset for slope, offset in (fit.wideband_enrolment, fit.telephone_enrolment)]
    return float(np.interp(share_moved, SHARES_MOVED, scores))
