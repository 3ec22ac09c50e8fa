"""LPBoost by column generation: solve the dual over the stumps so far, add the stump of largest edge, and repeat."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog

from fastml.reference.kmeans import _weights
from fastml.reference.pairwise import Floats, _floats


class Stump(NamedTuple):
    """It answers `sign` up to the threshold or in the categories, and the opposite elsewhere."""

    feature: int
    threshold: float
    categories: tuple[float, ...]
    missing_go_to_left: bool
    sign: float

    def answer(self, X: Floats) -> Floats:
        x = X[:, self.feature]
        left = np.isin(x, self.categories) if self.categories else x <= self.threshold
        return np.where(left | (np.isnan(x) & self.missing_go_to_left), self.sign, -self.sign)


class Voters(NamedTuple):
    """The stumps with weight. `objective` is their soft margin, which is within `gap` of the best."""

    stumps: list[Stump]
    weights: Floats
    margin: float
    objective: float
    nu: float
    gap: float
    n_iter: int


class StumpSearch:
    """Every stump on a table, whose columns are sorted once."""

    def __init__(self, X: Floats, categorical: Sequence[int] = ()) -> None:
        self.groups = {j: np.unique(X[:, j], return_inverse=True) for j in categorical}
        self.order = np.argsort(X.T, axis=1)
        self.sorted = np.take_along_axis(X.T, self.order, axis=1)
        self.missing = np.isnan(X.T).astype(float) if np.isnan(X).any() else None
        self.is_cut = ~np.isnan(self.sorted) & (np.diff(self.sorted, append=np.nan) != 0)
        self.is_cut[list(categorical)] = False

    def best(self, signed: Floats) -> tuple[Stump, float]:
        """Return the stump h with the largest edge, the sum of signed * h, and that edge."""
        total, lefts = signed.sum(), np.cumsum(signed[self.order], axis=1)[None]
        if self.missing is not None:
            lefts = np.vstack([lefts, lefts + (self.missing @ signed)[:, None]])
        edges = np.where(self.is_cut, 2 * lefts - total, 0)
        side, j, i = np.unravel_index(np.abs(edges).argmax(), edges.shape)
        pair = self.sorted[j, i : i + 2]
        threshold = pair.mean() if pair[0] < pair.mean() < pair[-1] else pair[0] if pair[0] < pair[-1] else np.inf
        found = [(Stump(int(j), threshold, (), bool(side), np.sign(edges[side, j, i])), abs(edges[side, j, i]))]
        for column, (values, groups) in self.groups.items():
            sums = np.bincount(groups, signed)
            left = values[sums > 0]
            found.append((Stump(column, np.nan, tuple(left), bool(np.isnan(left).any()), 1.0), np.abs(sums).sum()))
        return max(found, key=lambda candidate: candidate[1])


def lpboost(
    X: ArrayLike,
    y: ArrayLike,
    nu: float | None = None,
    *,
    categorical: Sequence[int] = (),
    sample_weight: ArrayLike | None = None,
    max_iter: int = 1000,
    tol: float = 1e-3,
) -> Voters:
    """Find the vote of stumps with the largest soft margin.

    The dual gives each row a cost u between 0 and its weight, such that no stump's edge, sum(u * y * h), is above beta.

    Parameters
    ----------
    X, y, categorical, sample_weight
        As in `cart`, with two classes.
    nu : float, optional
        Minimise beta, with sum(u) this share of the total weight W. By default fix beta at sqrt(W) / 4 and maximise
        sum(u), after scaling the weights up to a mean of 1.
    max_iter : int
    tol : float
        Stop when the largest edge is no more than tol * sum(u) above beta.

    Returns
    -------
    Voters

    Examples
    --------
    >>> round(lpboost([[0], [1], [2]], [0, 1, 0], nu=0.1).objective, 6)
    0.333333
    """
    weights = _weights(sample_weight, len(_floats(X)))
    signs = np.where(np.asarray(y) == np.unique(y)[-1], 1.0, -1.0)
    X, signs, weights = (array[weights > 0] for array in (_floats(X), signs, weights))
    weights = weights / min(1, weights.mean())
    search, stumps = StumpSearch(X, categorical), [Stump(0, np.inf, (), True, sign) for sign in (1.0, -1.0)]
    margins = [signs * stump.answer(X) for stump in stumps]
    for n_iter in range(1, max_iter + 1):
        costs, beta, votes, margin = _solve(np.array(margins), weights, nu)
        stump, edge = search.best(costs * signs)
        gap = max(0, edge - beta) / costs.sum()
        if gap <= tol or n_iter == max_iter:
            break
        stumps.append(stump)
        margins.append(signs * stump.answer(X))
    kept, total = np.flatnonzero(votes > 0), float(costs.sum())
    return Voters([stumps[i] for i in kept], votes[kept], margin, beta / total, total / weights.sum(), gap, n_iter)


def lpboost_vote(voters: Voters, X: ArrayLike) -> Floats:
    """Return the weighted vote for the second class, from -1 to 1.

    Parameters
    ----------
    voters : Voters
    X : array-like of shape (m, d)

    Returns
    -------
    ndarray of shape (m,)

    Examples
    --------
    >>> lpboost_vote(lpboost([[0], [1], [2]], [0, 1, 0], nu=0.1), [[0], [1]]).round(2)
    array([-0.33,  0.33])
    """
    X = _floats(X)
    return voters.weights @ np.reshape([stump.answer(X) for stump in voters.stumps], (-1, len(X)))


def _solve(margins: Floats, weights: Floats, nu: float | None) -> tuple[Floats, float, Floats, float]:
    """Return the costs u and beta; then, from the multipliers, the stumps' weights and the margin."""
    k, n = margins.shape
    bounds = np.column_stack([np.zeros(n), weights])
    options = {"presolve": False}  # it takes most of the time on these dense rows, and removes little
    if nu is None:
        beta = float(np.sqrt(weights.sum())) / 4
        found = linprog(-np.ones(n), margins, np.full(k, beta), bounds=bounds, options=options)
        margin = -1 / (found.ineqlin.marginals.sum() or -np.inf)
        return found.x, beta, -margin * found.ineqlin.marginals, margin
    is_beta = np.arange(n + 1) == n
    edges, bounds = np.column_stack([margins, -np.ones(k)]), np.vstack([bounds, [-np.inf, np.inf]])
    found = linprog(is_beta, edges, np.zeros(k), [~is_beta], [nu * weights.sum()], bounds, options=options)
    return found.x[:n], float(found.x[n]), -found.ineqlin.marginals, float(found.eqlin.marginals[0])
