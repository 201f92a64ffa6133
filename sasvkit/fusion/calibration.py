"""Scores → log-likelihood ratios by rising straight lines."""

import numpy as np

from sasvkit.base.labels import TARGET
from sasvkit.metrics.costs import CostModel

MIN_SLOPE = 0.1  # of a score's own calibration, so that the joint fit can silence neither


def sigmoid(values: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -values))


def calibrate(wanted: np.ndarray, unwanted: np.ndarray) -> tuple[float, float]:
    """The slope and offset of a class-balanced logistic regression.

    The targets are Platt's, (n + 1) / (n + 2) and not 1, so classes that do not overlap still give a finite slope.
    """
    from scipy.optimize import minimize

    counts = np.array([len(wanted), len(unwanted)])
    scores = np.concatenate([wanted, unwanted])
    centre, spread = scores.mean(), scores.std() or 1.0
    scaled = (scores - centre) / spread
    targets = np.repeat([1 - 1 / (counts[0] + 2), 1 / (counts[1] + 2)], counts)
    weights = np.repeat(0.5 / counts, counts)

    def loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits = line[0] * scaled + line[1]
        errors = weights * (sigmoid(logits) - targets)
        return weights @ (np.logaddexp(0, logits) - targets * logits), np.array([errors @ scaled, errors.sum()])

    slope, offset = minimize(loss, np.zeros(2), jac=True, method="BFGS", options={"gtol": 1e-9}).x
    return float(slope / spread), float(offset - slope * centre / spread)


def join_ratios(speaker: np.ndarray, spoof: np.ndarray, spoof_share: float) -> np.ndarray:
    """The ratio of target against the rest, from those against non-targets and against spoofs."""
    with np.errstate(divide="ignore"):
        speaker_prior, spoof_prior = np.log([1 - spoof_share, spoof_share])
    return -np.logaddexp(speaker_prior - speaker, spoof_prior - spoof)


def calibrate_jointly(ratios: np.ndarray, labels: np.ndarray, costs: CostModel) -> np.ndarray:
    """A further slope and offset (2, 2) for each row of `ratios` (2, N), fitted to the joined ratio.

    Alone, the CM is calibrated on bona fide against spoof. Here both lines serve the decision that is really made:
    the loss weighs the classes as a-DCF does, so it is keenest at the Bayes threshold.
    """
    from scipy.optimize import minimize

    counts, share = np.bincount(labels), costs.spoof_share
    weights, doubts = (np.array(costs.weights) / counts)[labels], 1 / (counts + 2)[labels]
    targets = np.where(labels == TARGET, 1 - doubts, doubts)

    def loss(lines: np.ndarray) -> tuple[float, np.ndarray]:
        parts = lines[:2, None] * ratios + lines[2:, None]
        joined = join_ratios(parts[0], parts[1], share)
        logits = joined - costs.bayes_threshold
        influence = np.array([[1 - share], [share]]) * np.exp((joined - parts).clip(max=700))
        errors = influence * weights * (sigmoid(logits) - targets)
        gradient = np.concatenate([(errors * ratios).sum(1), errors.sum(1)])
        return weights @ (np.logaddexp(0, logits) - targets * logits), gradient

    bounds = [(MIN_SLOPE, None)] * 2 + [(None, None)] * 2
    found = minimize(loss, [1, 1, 0, 0], jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-9}).x
    return found.reshape(2, 2).T
