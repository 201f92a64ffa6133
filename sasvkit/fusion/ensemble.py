"""Several branches of one task, joined into one score by weights that are learned on dev."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from sasvkit.base.records import Ensemble
from sasvkit.fusion.calibration import CrossEntropy, logistic_regression
from sasvkit.fusion.rules import are_cosines

MIN_EVIDENCE = 2.0  # how many standard errors above zero a branch's weight must be

BranchScores = Mapping[str, np.ndarray]  # by branch name, each (N,)
Scale = Literal["cosine", "logit", "any"]


def join(scores: BranchScores, ensemble: Ensemble | None) -> np.ndarray:
    """One score (N,) in float64. Without an ensemble it is the plain mean. Branches of weight zero may be absent."""
    if ensemble is None:
        return np.mean([np.asarray(values, np.float64) for values in scores.values()], axis=0)
    used = sorted(name for name, weight in ensemble.weights.items() if weight)
    weighted = [ensemble.weights[name] * np.asarray(scores[name], np.float64) for name in used]
    joined = np.sum(weighted, axis=0) + ensemble.offset
    return joined.clip(-1, 1) if ensemble.cosines else joined


def fit_ensemble(scores: BranchScores, is_positive: np.ndarray, scale: Scale) -> Ensemble:
    """Weigh branches that are each better than chance. `scale` is what the rules take the joined score for.

    A logistic regression gives the weights' proportions, and leaves out the branches that add nothing. The sum is then
    calibrated to the scale of one branch. So a branch that is left alone keeps its scores exactly, under every rule.
    """
    loss = CrossEntropy.balanced(is_positive)
    slopes = _helpful_slopes(scores, loss)
    if len(slopes) == 1:
        return Ensemble(weights=slopes)

    cosine_branches = [name for name in slopes if scale == "cosine" and are_cosines(scores[name])]
    if scale == "logit":  # the branch that is best calibrated as it stands
        reference = min(slopes, key=lambda name: loss(scores[name]))
    else:  # the branch that counts most
        reference = max(cosine_branches or slopes, key=lambda name: slopes[name] * scores[name].std())
    joined = join(scores, Ensemble(weights=slopes))
    gain, offset = _match_class_means(joined, scores[reference], is_positive)
    weights = {name: gain * slope for name, slope in slopes.items()}
    return Ensemble(weights=weights, offset=offset, cosines=bool(cosine_branches))


def _helpful_slopes(scores: BranchScores, loss: CrossEntropy) -> dict[str, float]:
    """Backward elimination: drop the branch with the least evidence for a positive slope, until all have enough."""
    names = list(scores)
    while len(names) > 1:
        stacked = np.stack([scores[name] for name in names])
        slopes, offset = logistic_regression(stacked, loss)
        evidence = slopes / _standard_errors(stacked, slopes @ stacked + offset, loss)
        if evidence.min() >= MIN_EVIDENCE:
            return dict(zip(names, slopes.tolist()))
        del names[evidence.argmin()]
    return {names[0]: 1.0}


def _standard_errors(scores: np.ndarray, logits: np.ndarray, loss: CrossEntropy) -> np.ndarray:
    """The sandwich estimate (B,) for the slopes of a fitted regression on scores (B, N). It allows for weights."""
    spreads = scores.std(axis=1)
    standardised = (scores - scores.mean(axis=1, keepdims=True)) / spreads[:, None]
    inputs = np.vstack([standardised, np.ones(scores.shape[1])])
    hessian = (inputs * loss.curvature(logits)) @ inputs.T
    influence = np.linalg.pinv(hessian) @ (inputs * loss.gradient(logits))  # (B + 1, N): each trial's pull on the fit
    errors = np.linalg.norm(influence[:-1], axis=1).clip(min=1e-12)  # zero where the fit is exact
    return errors / spreads


def _match_class_means(scores: np.ndarray, reference: np.ndarray, is_positive: np.ndarray) -> tuple[float, float]:
    """The gain and offset that give `scores` the same mean as `reference` in each of the two classes."""

    def gap(values: np.ndarray) -> float:
        return float(values[is_positive].mean() - values[~is_positive].mean())

    gain = gap(reference) / gap(scores)
    offset = reference[is_positive].mean() - gain * scores[is_positive].mean()
    return gain, float(offset)
