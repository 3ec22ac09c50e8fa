"""Logistic regression from the user's columns to the centred problem that is solved, and back."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.conjugate import shift_full_columns
from fastml._kernels.linear.logistic import Descent, Objective, iterate
from fastml._kernels.linear.logistic_pass import LogisticSample
from fastml._kernels.linear.moments import Unsummable
from fastml._kernels.pairwise.matrices import Rows
from fastml._runtime.progress import steps

DENSE_VALUES, DENSE_SHARE = 2**16, 0.25
CENTRE_ROWS = 512


class Settings(NamedTuple):
    ridge: float
    lasso: float
    has_intercept: bool
    intercept_scaling: float  # infinite if the intercept is not penalised
    tol: float
    max_iter: int
    label: str | None

    @property
    def is_free(self) -> bool:
        """Whether the intercept can take up any shift of the columns."""
        return self.has_intercept and self.intercept_scaling == np.inf


class LogisticFit(NamedTuple):
    point: np.ndarray  # a column for each output, with the intercepts last
    n_iter: int
    converged: bool
    is_separable: bool


def central_point(X: np.ndarray) -> np.ndarray:
    """A middle value of each column, which outliers cannot drag away."""
    some = X[:: len(X) // CENTRE_ROWS + 1]
    return np.sort(some, axis=0)[len(some) // 2].astype(np.float64)


def as_sample(X: Rows, labels: np.ndarray, costs: np.ndarray | None, width: int, is_free: bool) -> LogisticSample:
    """`width` is 1 for log-odds, or else the number of classes."""
    if type(X) is not np.ndarray and X.shape[0] * X.shape[1] <= max(DENSE_VALUES, X.size / DENSE_SHARE):
        X = X.toarray()
    centre = np.zeros(X.shape[1])
    if is_free:
        X, centre = (X, central_point(X)) if type(X) is np.ndarray else shift_full_columns(X)
    return LogisticSample(X, labels, costs, centre, width)


def fit_logistic(
    sample: LogisticSample, dtype: np.dtype, totals: np.ndarray, least_cost: float, settings: Settings,
    start: np.ndarray | None,
) -> LogisticFit:  # fmt: skip
    """`totals` are the classes' weights, all positive. The weights are rounded to `dtype`."""
    n, width, centre, is_free = sample.shape[0] - 1, sample.shape[1], sample.centre, settings.is_free
    ridge, lasso = np.full(n + 1, settings.ridge), np.full(n + 1, settings.lasso)
    ridge[-1] /= settings.intercept_scaling**2
    lasso[-1] /= settings.intercept_scaling
    point, is_centred = np.zeros((n + 1, width)) if start is None else start.copy(), width > 1 and not settings.lasso
    if start is None:
        point[-1] = is_free * (np.log(totals) if width > 1 else np.log(totals[1] / totals[0]))
    else:
        point[-1] = settings.has_intercept * (point[-1] + centre @ point[:-1])
    point -= is_centred * point.mean(axis=1, keepdims=True)
    objective = Objective(ridge, lasso, settings.has_intercept, totals.sum() / sample.n_rows, least_cost)
    descent = Descent(sample, objective, point)
    n_iter, converged, allowed = 0, True, iter(steps(settings.max_iter, settings.label))
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            if start is None and settings.max_iter:
                descent.warm_up()
            for _ in iterate(descent, settings.tol):
                if not (converged := next(allowed, None) is not None):
                    break
                n_iter += 1
    except FloatingPointError:
        raise Unsummable("too large") from None
    point, step = (each.reshape(n + 1, width) for each in (descent.point, descent.last_step))
    is_separable = not (settings.ridge or settings.lasso) and (
        descent.is_separable() or descent.sample.escapes(point, step)
    )
    point[:-1] = point[:-1].astype(dtype)  # as they are stored, so that the intercepts can make up for that
    point[-1] -= centre @ point[:-1]
    point[-1] -= point[-1].mean() if width > 1 else 0
    return LogisticFit(point, max(n_iter, min(settings.max_iter, 1)), converged and not descent.is_stuck, is_separable)
