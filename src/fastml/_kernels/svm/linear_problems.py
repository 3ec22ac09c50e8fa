"""The problems of a linear SVM: each class against the rest, or the second of two against the first."""

from typing import NamedTuple

import numpy as np

EXACT_ROWS = 64  # problems this small are solved to rounding, which takes microseconds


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


class LinearFit(NamedTuple):
    weights: np.ndarray  # (n_problems, n_features + 1)
    n_steps: np.ndarray
    converged: np.ndarray


def empty_fit(problems: LinearProblems) -> LinearFit:
    n = len(problems.slope_shares)
    return LinearFit(np.zeros((n, problems.n_features + 1)), np.zeros(n, np.int64), np.zeros(n, bool))


def slope_shares(totals: np.ndarray, tol: float) -> np.ndarray:
    """liblinear's rule, for classes of these total weights: `tol` times the share of a problem's smaller side."""
    shares = totals[1:] / totals.sum() if len(totals) == 2 else totals / totals.sum()
    return tol * np.maximum(np.minimum(shares, 1 - shares), 1e-6)
