"""Kernel machines by sequential minimal optimisation: move two coefficients at a time, on a full kernel matrix."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml.reference.pairwise import Floats, Indices, _floats

_LEAST_CURVATURE = 1e-12  # stands in along duplicate rows, and where the kernel is not positive definite


class Machine(NamedTuple):
    """The function `K @ coef + intercept`, with a signed coefficient for each training row, and the dual's minimum."""

    coef: Floats
    intercept: float
    objective: float
    n_iter: int


class OneVsOne(NamedTuple):
    """A machine for each pair of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...; positive for the first."""

    classes: NDArray[Any]
    machines: list[Machine]


def smo(
    K: ArrayLike, targets: ArrayLike, lower: ArrayLike, upper: ArrayLike, *, tol: float = 1e-3, max_iter: int = 10**6
) -> Machine:
    """Minimise `c @ K @ c / 2 - targets @ c` subject to `sum(c) == 0` and `lower <= c <= upper`.

    Each step raises the coefficient with the largest residual, and lowers by as much the one that promises the largest
    fall in the objective: the second-order selection of Fan, Chen and Lin (2005). Ties go to the lowest index.

    Parameters
    ----------
    K : array-like of shape (n, n)
    targets, lower, upper : array-like of shape (n,)
        Each pair of bounds holds zero.
    tol : float
        Stop when no residual of a coefficient that can rise is more than this above that of one that can fall.
    max_iter : int
        A `RuntimeError` is raised after so many steps.

    Returns
    -------
    Machine

    Examples
    --------
    >>> smo([[0, 0], [0, 4]], [-1, 1], [-9, 0], [0, 9])
    Machine(coef=array([-0.5,  0.5]), intercept=-1.0, objective=-0.5, n_iter=1)
    """
    K, targets, lower, upper = (np.asarray(array, dtype=np.float64) for array in (K, targets, lower, upper))
    coef, residuals, diagonal = np.zeros(len(K)), targets.copy(), K.diagonal()
    for n_iter in range(max_iter + 1):
        rising, falling = np.where(coef < upper, residuals, -np.inf), np.where(coef > lower, residuals, np.inf)
        i = rising.argmax()
        if rising[i] - falling.min() <= tol:
            free = (lower < coef) & (coef < upper)
            # With no free coefficient, every intercept between the two extremes is optimal.
            intercept = residuals[free].mean() if free.any() else (rising[i] + falling.min()) / 2
            return Machine(coef, float(intercept), float(coef @ K @ coef / 2 - targets @ coef), n_iter)
        slopes = np.maximum(rising[i] - falling, 0)
        curvatures = np.maximum(diagonal[i] + diagonal - 2 * K[i], _LEAST_CURVATURE)
        j = (slopes**2 / curvatures).argmax()
        room_above, room_below = upper[i] - coef[i], coef[j] - lower[j]
        step = min(slopes[j] / curvatures[j], room_above, room_below)
        coef[i] = upper[i] if step == room_above else coef[i] + step
        coef[j] = lower[j] if step == room_below else coef[j] - step
        residuals -= step * (K[i] - K[j])
    raise RuntimeError(f"SMO did not converge in {max_iter} steps")


def svc(K: ArrayLike, y: ArrayLike, C: ArrayLike = 1.0, *, tol: float = 1e-3) -> OneVsOne:
    """Fit a soft-margin machine to each pair of classes.

    Parameters
    ----------
    K : array-like of shape (n, n)
        The kernel between the training rows.
    y : array-like of shape (n,)
    C : float or array-like of shape (n,)
        The price of each row's slack, weights included. A class whose prices are all zero is left out.
    tol : float

    Returns
    -------
    OneVsOne
        The coefficients of rows outside a pair are zero.

    Examples
    --------
    >>> x = np.array([0, 1, 3, 4])
    >>> svc(np.outer(x, x), ["a", "a", "b", "b"]).machines[0].coef
    array([ 0. ,  0.5, -0.5,  0. ])
    """
    K, y = _floats(K), np.asarray(y)
    prices = np.full(len(y), C, dtype=np.float64)
    classes, machines = np.unique(y[prices > 0]), []
    for first, second in combinations(classes, 2):
        rows = np.flatnonzero((y == first) | (y == second))
        signs = np.where(y[rows] == first, 1, -1)
        ends = signs * prices[rows]
        machine = smo(K[np.ix_(rows, rows)], signs, np.minimum(ends, 0), np.maximum(ends, 0), tol=tol)
        coef = np.zeros(len(y))
        coef[rows] = machine.coef
        machines.append(machine._replace(coef=coef))
    return OneVsOne(classes, machines)


def svr(K: ArrayLike, y: ArrayLike, C: ArrayLike = 1.0, epsilon: float = 0.1, *, tol: float = 1e-3) -> Machine:
    """Fit a function whose errors are free up to epsilon, and cost C for each unit beyond.

    Each row enters the dual twice: to pull the function up to `y - epsilon`, and to push it down to `y + epsilon`.

    Parameters
    ----------
    K : array-like of shape (n, n)
    y : array-like of shape (n,)
    C : float or array-like of shape (n,)
    epsilon, tol : float

    Returns
    -------
    Machine

    Examples
    --------
    >>> machine = svr([[0, 0], [0, 4]], [0, 5], epsilon=0.5)
    >>> machine.coef, machine.intercept
    (array([-1.,  1.]), 0.5)
    """
    y = np.asarray(y, dtype=np.float64)
    prices, zeros = np.full(len(y), C, dtype=np.float64), np.zeros(len(y))
    targets, lower, upper = np.append(y - epsilon, y + epsilon), np.append(zeros, -prices), np.append(prices, zeros)
    machine = smo(np.tile(_floats(K), (2, 2)), targets, lower, upper, tol=tol)
    return machine._replace(coef=machine.coef[: len(y)] + machine.coef[len(y) :])


def svc_decisions(model: OneVsOne, K: ArrayLike) -> Floats:
    """Evaluate each pair's machine, given the kernel from the queries (rows) to the training rows (columns)."""
    K = _floats(K)
    return np.column_stack([K @ machine.coef + machine.intercept for machine in model.machines])


def svc_votes(decisions: ArrayLike, n_classes: int) -> Indices:
    """Count the pairs that each class wins, for each query. A decision of zero goes to the second of the pair.

    Examples
    --------
    >>> svc_votes([[1.0, -2.0, 0.0]], 3)
    array([[1, 0, 2]])
    """
    winners = np.where(_floats(decisions) > 0, *np.triu_indices(n_classes, 1))
    return np.column_stack([(winners == label).sum(axis=1) for label in range(n_classes)])


def svc_predict(model: OneVsOne, K: ArrayLike) -> NDArray[Any]:
    """Choose the class with most votes for each query, the lowest among equals."""
    return model.classes[svc_votes(svc_decisions(model, K), len(model.classes)).argmax(axis=1)]
