"""Learning vector quantisation. Each row moves the prototypes for the next, so an epoch runs on one thread."""

import math

import numpy as np

from fastml._kernels.primitives.metrics import Euclidean, total_steps
from fastml._kernels.primitives.panels import prefetch_rows
from fastml._runtime.compile import inlined, kernel

AHEAD = 4
CALL_STEPS = 2**26


@inlined
def _pull(prototype: np.ndarray, x: np.ndarray, rate: float) -> None:
    for f in range(len(x)):
        prototype[f] += rate * (x[f] - prototype[f])


@kernel
def _present(
    X: np.ndarray, labels: np.ndarray, weights: np.ndarray, order: np.ndarray, rate: float, is_generalised: bool,
    prototypes: np.ndarray, owners: np.ndarray,
) -> None:  # fmt: skip
    for turn in range(len(order)):
        prefetch_rows(X, order[turn + AHEAD : turn + AHEAD + 1])
        x, label, own_rate = X[order[turn]], labels[order[turn]], min(rate * weights[order[turn]], 1.0)
        right, wrong, to_right, to_wrong = 0, 0, np.inf, np.inf
        for at in range(len(prototypes)):
            total = total_steps(Euclidean(True), x, prototypes[at])
            is_right, is_wrong = (owners[at] == label) & (total < to_right), (owners[at] != label) & (total < to_wrong)
            right, to_right = at if is_right else right, total if is_right else to_right
            wrong, to_wrong = at if is_wrong else wrong, total if is_wrong else to_wrong
        both = to_right + to_wrong
        if not is_generalised:
            wins = to_right < to_wrong or (to_right == to_wrong and right < wrong)
            _pull(prototypes[right if wins else wrong], x, own_rate if wins else -own_rate)
        elif 0 < both < np.inf:
            share = 1 / (1 + math.exp(-4 * (to_right - to_wrong) / both))
            own_rate *= 4 * share * (1 - share) / both
            _pull(prototypes[right], x, own_rate * to_wrong)
            _pull(prototypes[wrong], x, -own_rate * to_right)


def run_epoch(
    X: np.ndarray, labels: np.ndarray, weights: np.ndarray, order: np.ndarray, rate: float, is_generalised: bool,
    prototypes: np.ndarray, owners: np.ndarray,
) -> None:  # fmt: skip
    """Move the float64 prototypes, whose classes are `owners`, for the rows in this order."""
    for start in range(0, len(order), size := CALL_STEPS // (prototypes.size + 50) + 1):
        _present(X, labels, weights, order[start : start + size], rate, is_generalised, prototypes, owners)
