"""The losses of gradient boosting. Targets and scores have a column for each tree of a round."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from fastml.reference.pairwise import Floats
from fastml.reference.quantiles import interpolated_quantile, lower_quantile


class Loss(ABC):
    """A loss of targets y and scores, both of shape (n, k). `share` is the quantile of those that have one."""

    def __init__(self, share: float) -> None:
        self.share = share

    @abstractmethod
    def start(self, y: Floats, weights: Floats) -> Floats:
        """Return the constant scores from which boosting starts."""

    @abstractmethod
    def values(self, y: Floats, scores: Floats) -> Floats:
        """Return each row's loss, on the scale of scikit-learn's `train_score_`."""

    @abstractmethod
    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        """Return the gradients and the hessians; the latter are 1 where the loss has no curvature to go by."""

    def adapt(self, y: Floats, scores: Floats, weights: Floats) -> None:  # noqa: B027
        """Look at all the rows before a round."""


class Squared(Loss):
    def start(self, y: Floats, weights: Floats) -> Floats:
        return np.average(y, axis=0, weights=weights)

    def values(self, y: Floats, scores: Floats) -> Floats:
        return np.square(y - scores)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return scores - y, np.ones_like(y)


class Poisson(Loss):
    def start(self, y: Floats, weights: Floats) -> Floats:
        return np.log(np.average(y, axis=0, weights=weights))

    def values(self, y: Floats, scores: Floats) -> Floats:
        return np.exp(scores) - y * scores

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return np.exp(scores) - y, np.exp(scores)


class Gamma(Poisson):
    def values(self, y: Floats, scores: Floats) -> Floats:
        return scores + y * np.exp(-scores)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return 1 - y * np.exp(-scores), y * np.exp(-scores)


class Binomial(Loss):
    def start(self, y: Floats, weights: Floats) -> Floats:
        return logit(np.average(y, axis=0, weights=weights))

    def values(self, y: Floats, scores: Floats) -> Floats:
        return 2 * np.logaddexp(0, (1 - 2 * y) * scores)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return expit(scores) - y, expit(scores) * expit(-scores)


class Exponential(Binomial):
    def start(self, y: Floats, weights: Floats) -> Floats:
        return super().start(y, weights) / 2

    def values(self, y: Floats, scores: Floats) -> Floats:
        return np.exp((1 - 2 * y) * scores)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return (1 - 2 * y) * self.values(y, scores), self.values(y, scores)


class Multinomial(Loss):
    def start(self, y: Floats, weights: Floats) -> Floats:
        logarithms = np.log(np.average(y, axis=0, weights=weights))
        return logarithms - logarithms.mean()

    def values(self, y: Floats, scores: Floats) -> Floats:
        return logsumexp(scores, axis=1) - np.sum(y * scores, axis=1)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        chances = softmax(scores, axis=1)
        return chances - y, chances * (1 - chances)


class Pinball(Loss):
    """It has no curvature, so a leaf takes the `step` of its residuals in place of Newton's."""

    def start(self, y: Floats, weights: Floats) -> Floats:
        return np.array([interpolated_quantile(y[:, 0], weights, self.share)])

    def values(self, y: Floats, scores: Floats) -> Floats:
        return (scores - y) * self.derivatives(y, scores)[0]

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return np.where(scores > y, 1 - self.share, -self.share), np.ones_like(y)

    def step(self, residuals: Floats, weights: Floats) -> float:
        """Return the value of a leaf of an exact tree."""
        return lower_quantile(residuals, weights, self.share)


class Absolute(Pinball):
    def __init__(self, share: float) -> None:
        super().__init__(0.5)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return np.where(scores > y, 1.0, -1.0), np.ones_like(y)


class Huber(Pinball):
    """Squared up to `delta`, which covers the given share of the residuals, and absolute beyond."""

    def __init__(self, share: float) -> None:
        super().__init__(0.5)
        self.covered, self.delta = share, np.inf

    def adapt(self, y: Floats, scores: Floats, weights: Floats) -> None:
        self.delta = lower_quantile(np.abs(y - scores)[:, 0], weights, self.covered)

    def values(self, y: Floats, scores: Floats) -> Floats:
        clipped = self.derivatives(y, scores)[0]
        return clipped * (scores - y - clipped / 2)

    def derivatives(self, y: Floats, scores: Floats) -> tuple[Floats, Floats]:
        return np.clip(scores - y, -self.delta, self.delta), np.ones_like(y)

    def step(self, residuals: Floats, weights: Floats) -> float:
        median = super().step(residuals, weights)
        return median + float(np.average(np.clip(residuals - median, -self.delta, self.delta), weights=weights))


LOSSES: dict[str, type[Loss]] = {
    "squared_error": Squared,
    "poisson": Poisson,
    "gamma": Gamma,
    "absolute_error": Absolute,
    "quantile": Pinball,
    "huber": Huber,
    "log_loss": Binomial,
    "exponential": Exponential,
}
