"""From rows to a fitted kernel machine."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.pairwise.points import KernelFunction, less_row
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import LANES, last_doubles
from fastml._kernels.svm.decisions import Machine
from fastml._kernels.svm.solver import Options, Solver
from fastml._runtime.launch import claim, count_blocks, join, parallel

ROWS_PER_BLOCK = 64


class Fitted(NamedTuple):
    """Positive decisions are for the first group of a pair."""

    machine: Machine
    support: np.ndarray
    intercepts: np.ndarray
    n_steps: np.ndarray
    gap: float


@parallel
def _fill_moments(team: np.ndarray, X: np.ndarray, centre: float, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for i in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(X))):
            sums = squares = simd.splat(0, np.float64, LANES)
            for f in range(0, X.shape[1], LANES):
                values = simd.select(simd.first_lanes(X.shape[1] - f, LANES), last_doubles(X[i], f) - centre, 0)
                sums, squares = sums + values, squares + values * values
            out[0, i], out[1, i] = simd.lane_sum(sums), simd.lane_sum(squares)


def total_variance(X: Rows, weights: np.ndarray | None) -> float:
    """Of all the cells together, each with its row's weight."""
    n, n_features = X.shape
    if type(X) is np.ndarray:
        moments, centre = np.empty((2, n)), float(X[0, 0] if weights is None else X[weights.argmax(), 0])
        _fill_moments(count_blocks(n, ROWS_PER_BLOCK), 0.2 * X.size + 3 * n, X, centre, moments)
        mean, square = (
            moments.sum(axis=1) / n if weights is None else (moments * weights).sum(axis=1) / weights.sum()
        ) / n_features
        return max(float(square) - float(mean) * float(mean), 0.0)
    lengths, shares = np.diff(X.indptr), np.full(n, 1 / n) if weights is None else weights / weights.sum()
    each, zeros = np.repeat(shares, lengths) / n_features, float((shares * (n_features - lengths)).sum()) / n_features
    mean = float((each * X.data).sum())
    return float((each * (X.data - np.float64(mean)) ** 2).sum()) + zeros * mean * mean


def _pair_coefs(coefs: np.ndarray, counts: np.ndarray) -> Rows:
    """(n_pairs, n_vectors)."""
    n_groups, own = len(counts), np.repeat(np.arange(len(counts)), counts)
    other, vector = coefs.nonzero()
    values, other = coefs[other, vector], other + (other >= own[vector])
    pairs = pair_table(n_groups)[own[vector], other]
    return csr_array((values, (pairs, vector)), shape=(n_groups * (n_groups - 1) // 2, len(own)))


def pair_table(n_groups: int) -> np.ndarray:
    """The number of the pair that each two groups make."""
    table, upper = np.zeros((n_groups, n_groups), np.int64), np.triu_indices(n_groups, 1)
    table[upper] = np.arange(len(upper[0]))
    return table + table.T


class Trainer:
    """Fits machines on any of the rows of X. For a precomputed kernel, X is the matrix."""

    def __init__(self, function: KernelFunction, X: Rows, bounds: np.ndarray, options: Options) -> None:
        self.function, self.X, self.bounds = function, X, bounds
        self._solver = Solver(KernelFunction("centred") if function.name == "linear" else function, X, options)

    def classify(self, order: np.ndarray, labels: np.ndarray, n_classes: int) -> Fitted:
        """On these rows, which are in the order of their labels."""
        return self._fit(order, labels[order].searchsorted(np.arange(n_classes + 1)), None)

    def regress(self, targets: np.ndarray) -> Fitted:
        n, middle = len(targets), np.partition(targets, len(targets) // 2)[len(targets) // 2]
        fitted = self._fit(np.arange(n, dtype=np.int32), np.array([0, n, n]), targets - middle)
        return fitted._replace(intercepts=fitted.intercepts + middle)

    def _fit(self, order: np.ndarray, starts: np.ndarray, targets: np.ndarray | None) -> Fitted:
        coefs, intercepts, n_steps, gap = self._solver.solve(order, starts, self.bounds, targets)
        places = np.flatnonzero(np.count_nonzero(coefs, axis=0)[order])
        support, ends, weights = order[places], places.searchsorted(starts), None
        coefs, counts = coefs.take(support, axis=1), ends[1:] - ends[:-1]
        vectors = support if self.function.name == "precomputed" else self.X[support].astype(np.float64, copy=False)
        if self.function.name == "linear":  # about the solver's centre, where the sums lose no digits
            centre, pairs = self._solver.centre(), _pair_coefs(coefs, counts)
            if type(vectors) is np.ndarray:
                weights = pairs @ (vectors - centre)
            else:
                weights = pairs @ less_row(vectors, csr_array(centre[None]) if centre.any() else None)
            intercepts = intercepts - weights @ centre
        return Fitted(Machine(self.function, vectors, counts, coefs, weights), support, intercepts, n_steps, gap)
