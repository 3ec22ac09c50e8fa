"""Sparse rows as the k-means drivers see them. The centres are dense."""

import numpy as np

from fastml._kernels.kmeans.run import Run
from fastml._kernels.kmeans.sums import HEAD, WEIGHT, Summary
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.csr import Csr, Sparse, as_csr
from fastml._kernels.primitives.metrics import LEAST_SAFE_SQUARE, Euclidean, total_steps
from fastml._kernels.primitives.tile import Products
from fastml._runtime.compile import kernel, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

LANES = 16
ROWS_PER_BLOCK = 128
TRUSTED_SHARE = 2.0**-9


@kernel
def _transpose_centres(centres: np.ndarray, features: np.ndarray, columns: np.ndarray, squares: np.ndarray) -> None:
    """Fill `squares`, and the rows of `columns` that `features` names."""
    for centre in range(len(centres)):
        squares[centre] = total_steps(Products(), centres[centre], centres[centre])
    for f in features:
        for centre in range(columns.shape[1]):
            columns[f, centre] = centres[centre, f] if centre < len(centres) else 0


@outlined
def _exact_distance(values: np.ndarray, features: np.ndarray, centre: np.ndarray, zeros: np.ndarray) -> float:
    for at in range(len(values)):
        zeros[features[at]] = values[at]
    distance = Euclidean(False).distance(zeros, centre)
    for feature in features:
        zeros[feature] = 0
    return distance


@parallel
def _measure(
    team: np.ndarray,
    X: Csr,
    centres: np.ndarray,
    columns: np.ndarray,
    squares: np.ndarray,
    all_estimates: np.ndarray,
    all_zeros: np.ndarray,
    labels: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Set each row's nearest centre, and its distance to that one or, if `distances` has k columns, to all."""
    thread = join(team)
    estimates, zeros, k = all_estimates[thread], all_zeros[thread], len(centres)
    for f in range(len(zeros)):
        zeros[f] = 0
    for block in claim(team):
        for row in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(labels))):
            values, features = X.values[X.starts[row] : X.starts[row + 1]], X.columns[X.starts[row] : X.starts[row + 1]]
            own_square = 0.0
            for value in values:
                own_square += np.float64(value) * value
            least, doubtful = simd.splat(np.inf, np.float64, LANES), 0
            for left in range(0, k, LANES):
                products = simd.splat(0, np.float64, LANES)
                for at in range(len(values)):
                    products += simd.load(columns, (features[at], left), LANES) * values[at]
                terms, real = simd.load(squares, left, LANES) + own_square, simd.first_lanes(k - left, LANES)
                totals = terms - products * 2
                trusted = (totals > terms * TRUSTED_SHARE + LEAST_SAFE_SQUARE) & (totals < np.inf)
                simd.store(estimates, left, simd.sqrt(totals))
                doubtful = simd.bits(real & ~trusted)
                while doubtful:
                    centre = left + simd.lowest_bit(doubtful)
                    doubtful &= doubtful - 1
                    estimates[centre] = _exact_distance(values, features, centres[centre], zeros)
                least = simd.minimum(least, simd.select(real, simd.load(estimates, left, LANES), np.inf))
            nearest = simd.lane_min(least)
            # Dense rows decide a near tie by exact distances. On very sparse rows, that would cost too much.
            doubt = nearest * (len(zeros) + 8) * 2.0**-42 if len(zeros) <= 256 + 16 * len(values) else 0.0
            centre, n_close = 0, 0
            for rival in range(k - 1, -1, -1):
                if estimates[rival] <= nearest + doubt:
                    centre, n_close = rival, n_close + 1
            if n_close > 1 and doubt > 0:
                within, nearest = nearest + doubt, np.inf
                for rival in range(k):
                    if estimates[rival] <= within:
                        estimates[rival] = _exact_distance(values, features, centres[rival], zeros)
                        if estimates[rival] < nearest:
                            centre, nearest = rival, estimates[rival]
            labels[row], distances[row, 0] = centre, nearest
            if distances.shape[1] > 1:
                for centre in range(k):
                    distances[row, centre] = estimates[centre]


def measure(X: Sparse, centres: np.ndarray, to_all: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and as columns its distance to that one or to all."""
    (n, n_features), k = X.shape, len(centres)
    width = count_blocks(k, LANES) * LANES
    columns, squares, rows = np.empty((n_features, width)), np.zeros(width), as_csr(X)
    _transpose_centres(
        centres, rows.columns if X.nnz < n_features / 4 else np.arange(n_features, dtype=np.int32), columns, squares
    )
    labels, distances = np.empty(n, np.int32), np.empty((n, k if to_all else 1))
    space = scratch((width,), np.float64), scratch((n_features,), np.float64)
    nanoseconds = width * (n + 0.15 * X.nnz)
    _measure(count_blocks(n, ROWS_PER_BLOCK), nanoseconds, rows, centres, columns, squares, *space, labels, distances)
    return labels, distances


@kernel
def _add_rows(X: Csr, weights: np.ndarray, labels: np.ndarray, totals: np.ndarray) -> None:
    for row in range(len(labels)):
        total = totals[labels[row]]
        total[WEIGHT] += weights[row]
        for at in range(X.starts[row], X.starts[row + 1]):
            total[np.uintp(HEAD + X.columns[at])] += weights[row] * X.values[at]


class SparseSeeder:
    """Starts from row `first`; each `add_seeds` picks one more."""

    def __init__(self, points: "SparsePoints", first: int) -> None:
        self._points, self._newest = points, first
        self._closest = self._squares(np.array([first]))[:, 0]

    def _squares(self, ids: np.ndarray) -> np.ndarray:
        return np.square(measure(self._points.X, self._points.rows(ids), to_all=True)[1])

    def add_seeds(self, draws: np.ndarray) -> list[int]:
        """Of the rows at the shares `draws[0]` of the running potential, take the one that lowers it most."""
        weights = self._points.all_weights
        running = np.cumsum(weights * self._closest)
        if running[-1] > 0:
            candidates = np.searchsorted(
                running, np.maximum(draws[0] * running[-1], np.finfo(float).smallest_subnormal)
            )
            squares = np.minimum(self._squares(candidates), self._closest[:, None])
            best = np.einsum("i,ij->j", weights, squares).argmin()
            self._newest, self._closest = int(candidates[best]), squares[:, best]
        return [self._newest]


class SparseRun(Run):
    """One run of Lloyd's iteration. Summing all rows again costs little beside labelling them."""

    def __init__(self, points: "SparsePoints", centres: np.ndarray) -> None:
        self._X, self._weights = points.X, points.all_weights
        self._summed = np.full(len(self._weights), -1, np.int32)
        k, n_features = centres.shape
        self.summary = Summary(np.zeros((k, n_features)), np.zeros((k, HEAD + n_features)))  # SQUARES is not used

    def assign(self, centres: np.ndarray, drifts: np.ndarray | None = None) -> np.ndarray:
        labels, distances = measure(self._X, centres)
        self._distances = distances[:, 0]
        return labels

    def update(self, labels: np.ndarray) -> int:
        n_moves = np.count_nonzero(self._weights[labels != self._summed])
        self._summed, self.summary.totals[:] = labels, 0
        _add_rows(as_csr(self._X), self._weights, labels, self.summary.totals)
        return int(n_moves)

    def own_distances(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return self._distances

    def _cost(self, distances: np.ndarray) -> float:
        return float(np.einsum("i,i,i", self._weights, distances, distances))

    def cost(self, centres: np.ndarray) -> float:
        return self._cost(self._distances)

    def cost_about_point(self, point: np.ndarray) -> float:
        return self._cost(measure(self._X, point)[1][:, 0])


class SparsePoints:
    def __init__(self, X: Sparse, weights: np.ndarray | None) -> None:
        self.X, self.weights = X, weights
        self.all_weights = np.ones(X.shape[0]) if weights is None else weights

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return self.X[ids].toarray()

    def seeder(self, k: int, n_trials: int, first: int) -> SparseSeeder:
        return SparseSeeder(self, first)

    def run(self, centres: np.ndarray) -> SparseRun:
        return SparseRun(self, centres)

    def summarise(self, centres: np.ndarray) -> tuple[np.ndarray, Summary, float]:
        """The labels, the clusters' sums and the cost under these centres."""
        run = self.run(centres)
        labels = run.assign(centres)
        run.update(labels)
        return labels, run.summary, run.cost(centres)
