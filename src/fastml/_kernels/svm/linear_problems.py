"""The problems of a linear SVM: each class against the rest, or the second of two against the first."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

EXACT_ROWS, EXACT_COLUMNS = 64, 256  # problems this small are solved to rounding, which takes microseconds
PROVEN_SHARE = 0.01  # of `tol`: a duality gap of this share of the objective is enough, whatever else is left

# Given a problem's number and its weights, with LANES to spare, it sweeps for ever. After each sweep it yields
# the share of all rows or columns that it visited, and whether it has converged.
Sweeps = Callable[[int, np.ndarray], Iterator[tuple[float, bool]]]


class LinearProblems(NamedTuple):
    labels: np.ndarray
    first_class: int  # of the first problem
    own_costs: np.ndarray  # of each row in its own class's problem
    other_costs: np.ndarray  # and in the others
    n_features: int
    intercept_scale: float  # the value of the constant column, whose weight is penalised like the others
    is_hinge: bool
    tol: float
    slope_shares: np.ndarray  # for each problem, the share of its first slope that may be left
    max_iter: int
    is_tiny: bool

    def signed_costs(self, problem: int) -> np.ndarray:
        return np.where(self.labels == problem + self.first_class, self.own_costs, -self.other_costs)


class LinearFit(NamedTuple):
    weights: np.ndarray  # (n_problems, n_features + 1)
    n_steps: np.ndarray
    converged: np.ndarray


def slope_shares(totals: np.ndarray, tol: float) -> np.ndarray:
    """liblinear's rule, for classes of these total weights: `tol` times the share of a problem's smaller side."""
    shares = totals[1:] / totals.sum() if len(totals) == 2 else totals / totals.sum()
    return tol * np.maximum(np.minimum(shares, 1 - shares), 1e-6)
