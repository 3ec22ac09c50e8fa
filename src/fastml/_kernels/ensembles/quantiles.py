"""Quantiles in which a weight of k is k copies of a value."""

import math

import numpy as np

_SLACK = 2.0**-44


def _sorted(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values that have weight, rising, and the running weight."""
    order = np.argsort(values)
    order = order[weights[order] > 0]
    return values[order], weights[order].cumsum()


def lower_quantile(values: np.ndarray, weights: np.ndarray | None, share: float) -> float:
    """The least value with that share of the weight at or below it."""
    if weights is None:
        place = max(math.ceil(share * len(values) * (1 - _SLACK)) - 1, 0)
        return float(np.partition(values, place)[place])
    values, running = _sorted(values, weights)
    return float(values[running.searchsorted(share * running[-1] * (1 - _SLACK))])


def interpolated_quantile(values: np.ndarray, weights: np.ndarray | None, share: float) -> float:
    """NumPy's default quantile. Weights whose mean is below 1 are scaled to make it 1."""
    if weights is None:
        position = share * (len(values) - 1)
        values = np.partition(values, place := int(position))
        low, high = values[place], values[min(place + 1, len(values) - 1) :].min()
    else:
        values, running = _sorted(values, weights)
        running *= max(1.0, len(running) / running[-1])
        position = share * (running[-1] - 1)
        places = running.searchsorted(np.array([int(position), int(position) + 1]) + running[-1] * _SLACK, "right")
        low, high = values[np.minimum(places, len(values) - 1)]
    return float(low + (high - low) * (position % 1))
