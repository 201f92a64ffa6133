"""Logistic regressions that turn scores into log-likelihood ratios (LLRs)."""

from dataclasses import dataclass

import numpy as np

from sasvkit.base.labels import TARGET
from sasvkit.metrics.costs import CostModel

MIN_GAIN = 0.1  # of a score's own calibration, so that the joint fit can silence neither score


def sigmoid(values: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -values))


@dataclass
class CrossEntropy:
    """The loss of logits (N,) against soft `targets` (N,), with a weight for each.

    The targets are Platt's: (n + 1) / (n + 2) for a positive class of n, and 1 / (n + 2) for a negative one. With 1
    and 0, classes that do not overlap would drive the slopes to infinity.
    """

    targets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, class_weights: tuple[float, ...]) -> CrossEntropy:
        """The class TARGET is the positive one. Each class's weight is spread evenly over its members."""
        class_sizes = np.bincount(labels)[labels]
        doubt = 1 / (class_sizes + 2)
        targets = np.where(labels == TARGET, 1 - doubt, doubt)
        return cls(targets, np.array(class_weights)[labels] / class_sizes)

    @classmethod
    def balanced(cls, is_positive: np.ndarray) -> CrossEntropy:
        return cls.of(np.where(is_positive, TARGET, TARGET + 1), (0.5, 0.5))

    def __call__(self, logits: np.ndarray) -> float:
        return float(self.weights @ (np.logaddexp(0, logits) - self.targets * logits))

    def gradient(self, logits: np.ndarray) -> np.ndarray:
        return self.weights * (sigmoid(logits) - self.targets)

    def curvature(self, logits: np.ndarray) -> np.ndarray:
        return self.weights * sigmoid(logits) * sigmoid(-logits)


def logistic_regression(scores: np.ndarray, loss: CrossEntropy) -> tuple[np.ndarray, float]:
    """The slopes (B,) and the offset that turn B systems' scores (B, N) into the logits with the lowest loss."""
    from scipy.optimize import minimize

    centres = scores.mean(axis=1)
    spreads = scores.std(axis=1)
    spreads[spreads == 0] = 1
    standardised = (scores - centres[:, None]) / spreads[:, None]
    inputs = np.vstack([standardised, np.ones(scores.shape[1])])

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = coefficients @ inputs
        return loss(logits), inputs @ loss.gradient(logits)

    found = minimize(loss_and_gradient, np.zeros(len(inputs)), jac=True, method="BFGS", options={"gtol": 1e-9}).x
    slopes = found[:-1] / spreads
    return slopes, float(found[-1] - slopes @ centres)


def calibrate(positive: np.ndarray, negative: np.ndarray) -> tuple[float, float]:
    """The slope and offset that turn one system's scores into LLRs of the two classes."""
    is_positive = np.repeat([True, False], [len(positive), len(negative)])
    scores = np.concatenate([positive, negative])
    slopes, offset = logistic_regression(scores[None], CrossEntropy.balanced(is_positive))
    return float(slopes[0]), offset


def join_ratios(asv: np.ndarray, cm: np.ndarray, spoof_share: float) -> np.ndarray:
    """The LLR of target against all else, from the LLRs against non-targets (`asv`) and against spoofs (`cm`)."""
    with np.errstate(divide="ignore"):
        log_nontarget_share, log_spoof_share = np.log([1 - spoof_share, spoof_share])
    return -np.logaddexp(log_nontarget_share - asv, log_spoof_share - cm)


def calibrate_jointly(ratios: np.ndarray, labels: np.ndarray, costs: CostModel) -> tuple[np.ndarray, np.ndarray]:
    """A further gain (2,) and shift (2,) for the ASV and CM LLRs (2, N), fitted to their joined LLR.

    Alone, each score is calibrated on its own two classes. Here both serve the decision that is really made: the loss
    weighs the three classes as a-DCF does, so it is most sensitive at the Bayes threshold.
    """
    from scipy.optimize import minimize

    loss = CrossEntropy.of(labels, costs.weights)
    shares = np.array([[1 - costs.spoof_share], [costs.spoof_share]])

    def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        gains, shifts = coefficients.reshape(2, 2, 1)
        corrected = gains * ratios + shifts
        joined = join_ratios(corrected[0], corrected[1], costs.spoof_share)
        logits = joined - costs.bayes_threshold
        # The derivative (2, N) of the joined LLR by each part. The clip avoids 0 × inf where a share is zero.
        influence = shares * np.exp((joined - corrected).clip(max=700))
        errors = influence * loss.gradient(logits)
        return loss(logits), np.concatenate([(errors * ratios).sum(1), errors.sum(1)])

    bounds = [(MIN_GAIN, None), (MIN_GAIN, None), (None, None), (None, None)]
    found = minimize(loss_and_gradient, [1, 1, 0, 0], jac=True, bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-9}).x
    return found[:2], found[2:]
