"""Quantiles of values with positive weights."""

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.criteria import ROUNDING
from fastml.reference.pairwise import Floats


def step_quantiles(values: Floats, weights: Floats, shares: ArrayLike) -> tuple[Floats, Floats]:
    """Return the first value at which the running weight reaches each share, and the first at which it passes it."""
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    goals, slack = np.multiply(shares, running[-1]), ROUNDING * running[-1]
    low, high = values[order[running[:-1].searchsorted([goals - slack, goals + slack])]]
    return low, high


def lower_quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return the first value at which the running weight reaches the share."""
    return float(step_quantiles(values, weights, share)[0])


def interpolated_quantile(values: Floats, weights: Floats, share: float) -> float:
    """Return `numpy.quantile` of the values repeated by their weights, which are first scaled up to a mean of 1."""
    order = np.argsort(values)
    running = np.cumsum(weights[order]) / min(1, weights.mean())
    position = share * (running[-1] - 1)
    low, high = values[order[running[:-1].searchsorted(np.floor(position) + np.arange(2), side="right")]]
    return float(low + position % 1 * (high - low))
