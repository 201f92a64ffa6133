"""Scores → log-likelihood ratios by a rising straight line."""

import numpy as np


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
