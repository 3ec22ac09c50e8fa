"""Linear machines whose intercept is a weight like any other, on a constant column, and is penalised with them."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from fastml.reference.pairwise import Floats, _floats

_MAX_STEPS = 10**6


def linear_svm_objective(
    X: ArrayLike,
    signs: ArrayLike,
    coef: ArrayLike,
    intercept: float,
    C: ArrayLike = 1.0,
    *,
    penalty: str = "l2",
    loss: str = "squared_hinge",
    intercept_scaling: float = 1.0,
) -> float:
    """Compute liblinear's primal objective: the penalty, plus each row's loss at the price C.

    Parameters
    ----------
    X : array-like of shape (n, d)
    signs : array-like of shape (n,)
        1 or -1.
    coef : array-like of shape (d,)
    intercept : float
    C : float or array-like of shape (n,)
    penalty : {"l2", "l1"}
        Half the sum of squares, or the sum of sizes, of `coef` and `intercept / intercept_scaling`.
    loss : {"squared_hinge", "hinge"}
    intercept_scaling : float
        The value of the constant column, or 0 for no intercept.

    Returns
    -------
    float

    Examples
    --------
    >>> linear_svm_objective([[-1], [1]], [-1, 1], [0.5], 0.0)
    0.625
    """
    weights = np.append(coef, intercept / intercept_scaling if intercept else 0.0)
    return _primal(_signed_rows(X, signs, intercept_scaling), np.asarray(C, dtype=np.float64), weights, penalty, loss)


def linear_svm(
    X: ArrayLike,
    signs: ArrayLike,
    C: ArrayLike = 1.0,
    *,
    penalty: str = "l2",
    loss: str = "squared_hinge",
    intercept_scaling: float = 1.0,
    tol: float = 1e-9,
) -> tuple[Floats, float]:
    """Minimise `linear_svm_objective` by accelerated proximal gradient steps; on the dual for the plain hinge.

    Parameters
    ----------
    X, signs, C, penalty, loss, intercept_scaling
        As in `linear_svm_objective`. The l1 penalty goes only with the squared hinge.
    tol : float
        Stop when the duality gap proves the objective to be within this share of the least.

    Returns
    -------
    coef : ndarray of shape (d,)
    intercept : float

    Examples
    --------
    >>> linear_svm([[-1], [1]], [-1, 1])[0].round(3)
    array([0.8])
    """
    if (penalty, loss) not in [("l2", "squared_hinge"), ("l2", "hinge"), ("l1", "squared_hinge")]:
        raise ValueError(f"no solver for penalty={penalty!r} with loss={loss!r}")
    Z = _signed_rows(X, signs, intercept_scaling)
    prices = np.full(len(Z), C, dtype=np.float64)
    Z, prices = Z[prices > 0], prices[prices > 0]
    iterates = _hinge_iterates(Z, prices) if loss == "hinge" else _squared_hinge_iterates(Z, prices, penalty)
    for weights, multipliers in iterates:
        if _dual(Z, prices, multipliers, penalty, loss) >= (1 - tol) * _primal(Z, prices, weights, penalty, loss):
            return weights[:-1], float(weights[-1] * intercept_scaling)
    raise RuntimeError(f"the duality gap did not close in {_MAX_STEPS} steps")


def _signed_rows(X: ArrayLike, signs: ArrayLike, constant: float) -> Floats:
    X = _floats(X)
    return np.column_stack([X, np.full(len(X), constant)]) * np.asarray(signs)[:, None]


def _primal(Z: Floats, prices: Floats, weights: Floats, penalty: str, loss: str) -> float:
    losses = np.maximum(1 - Z @ weights, 0) ** {"hinge": 1, "squared_hinge": 2}[loss]
    return float({"l1": np.abs(weights).sum(), "l2": weights @ weights / 2}[penalty] + np.sum(prices * losses))


def _dual(Z: Floats, prices: Floats, multipliers: Floats, penalty: str, loss: str) -> float:
    """Bound the objective from below."""
    pull = multipliers @ Z
    if penalty == "l1":  # feasible only where no column is pulled by more than 1
        multipliers = multipliers / max(1, np.abs(pull).max())
    value = multipliers.sum() - (pull @ pull / 2 if penalty == "l2" else 0)
    return float(value - (np.sum(multipliers**2 / prices) / 4 if loss == "squared_hinge" else 0))


def _hinge_iterates(Z: Floats, prices: Floats) -> Iterator[tuple[Floats, Floats]]:
    rate = 1 / (np.linalg.norm(Z, 2) ** 2 + 1)
    for multipliers in _accelerate(lambda at: np.clip(at + rate * (1 - Z @ (at @ Z)), 0, prices), len(Z)):
        yield multipliers @ Z, multipliers


def _squared_hinge_iterates(Z: Floats, prices: Floats, penalty: str) -> Iterator[tuple[Floats, Floats]]:
    rate = 1 / (2 * np.linalg.norm(Z * np.sqrt(prices)[:, None], 2) ** 2 + 1)

    def multipliers(weights: Floats) -> Floats:
        return 2 * prices * np.maximum(1 - Z @ weights, 0)

    def step(weights: Floats) -> Floats:
        moved = weights + rate * multipliers(weights) @ Z
        return moved / (1 + rate) if penalty == "l2" else moved - np.clip(moved, -rate, rate)

    for weights in _accelerate(step, Z.shape[1]):
        yield weights, multipliers(weights)


def _accelerate(step: Callable[[Floats], Floats], size: int) -> Iterator[Floats]:
    """Take steps from zero with Nesterov's momentum, dropped whenever it points uphill. Yield every tenth point."""

    def points() -> Iterator[Floats]:
        point, velocity, age = np.zeros(size), np.zeros(size), 0
        while True:
            ahead = point + age / (age + 3) * velocity
            landed = step(ahead)
            point, velocity = landed, landed - point
            age = 0 if (landed - ahead) @ velocity < 0 else age + 1
            yield point

    return islice(points(), 0, _MAX_STEPS, 10)
