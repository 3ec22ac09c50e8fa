"""Dense rows as the k-means drivers see them."""

from functools import cached_property

import numpy as np

from fastml._kernels.kmeans.assignment import Assigner, label_exactly
from fastml._kernels.kmeans.elkan import ElkanAssigner, elkan_pays
from fastml._kernels.kmeans.run import Iterations, Run
from fastml._kernels.kmeans.seeding import DenseSeeder
from fastml._kernels.kmeans.singles import Singles, as_singles
from fastml._kernels.kmeans.sums import RunningSums, Summary, cost_about
from fastml._kernels.kmeans.sweep import Sweeper, sweep_pays
from fastml._kernels.primitives.codes import CodedRows, encode, fit_grid
from fastml._kernels.primitives.metrics import Euclidean
from fastml._runtime.launch import claim, count_blocks, join, parallel

CODES_FROM_ROWS = 2048
SEEDING_CODES_FROM_FEATURES = 7
EXACT_UP_TO_STEPS = 60_000
ROWS_PER_BLOCK = 512


@parallel
def _measure_own(team: np.ndarray, X: np.ndarray, centres: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    join(team)
    for block in claim(team):
        for row in range(block * ROWS_PER_BLOCK, min((block + 1) * ROWS_PER_BLOCK, len(X))):
            out[row] = Euclidean(False).distance(X[row], centres[labels[row]])


def own_distances(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The exact distance from each row to its centre."""
    out = np.empty(len(X))
    _measure_own(count_blocks(len(X), ROWS_PER_BLOCK), 4 * len(X) + 0.3 * X.size, X, centres, labels, out)
    return out


def _coded(X: np.ndarray) -> CodedRows | None:
    grid = fit_grid(X) if len(X) >= CODES_FROM_ROWS else None
    return None if grid is None else CodedRows(grid, encode(X, grid))


def _codes_pay(X: np.ndarray, k: int, passes: int) -> bool:
    """Whether codes speed up so many passes of the assignment; they speed up the seeding at any width.

    The sums are in cycles for 16 rows: what the tile and the memory save, against the bounds and the encoding.
    """
    n, n_features = X.shape
    saving = n_features * (k + 10) * (0.4 if X.itemsize == 4 else 1.4)
    return n_features >= 6 and saving > 120 + (800 + 16 * n_features) / passes + 4e6 / n


def nearest_centres(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Each row's nearest centre; the lowest in a tie."""
    n, k = len(X), len(centres)
    if n <= 2 or n * k * (X.shape[1] + 30) <= EXACT_UP_TO_STEPS:
        labels = np.empty(n, np.int32)
        label_exactly(X, centres, labels)
        return labels
    coded = _coded(X) if _codes_pay(X, k, passes=1) else None
    return Assigner(X, k, coded, keeps_bounds=False).assign(centres)


class DenseRun(Run):
    """By sweeps, Elkan's bounds or Hamerly's. The first two hand over to the last if their precision is too low."""

    def __init__(self, points: "DensePoints", centres: np.ndarray) -> None:
        self._X, self._points = points.X, points
        self._sums = RunningSums(points.X, points.weights, centres)
        self.summary = self._sums.summary
        singles = points.singles if sweep_pays(points.X, len(centres)) else None
        self._sweeper = None if singles is None else Sweeper(points.X, singles, self._sums.ledger, centres)
        self._assigner: Assigner | ElkanAssigner | None = None

    def assign(self, centres: np.ndarray, drifts: np.ndarray | None = None) -> np.ndarray:
        X, k = self._X, len(centres)
        if self._assigner is None:
            coded, drifts = self._points.coded if _codes_pay(X, k, passes=20) else None, None
            if coded is not None and elkan_pays(X.shape[1], k):
                self._assigner = ElkanAssigner(X, k, coded)
            else:
                self._assigner = Assigner(X, k, coded, keeps_bounds=True)
        elif isinstance(self._assigner, ElkanAssigner) and not self._assigner.worthwhile:
            self._assigner, drifts = Assigner(X, k, None, keeps_bounds=True), None
        return self._assigner.assign(centres, drifts)

    def update(self, labels: np.ndarray) -> int:
        return self._sums.update(labels)

    def _sweep(self, sweeper: Sweeper, most: int, tol: float) -> Iterations:
        outcome = sweeper.sweep(most, tol)
        if outcome.n_stale:
            self._sums.refresh(sweeper.labels)
        self._sweeper = sweeper if outcome.worthwhile else None
        return Iterations(outcome.n_sweeps, outcome.shift, sweeper.labels, outcome.n_moved)

    def begin(self, centres: np.ndarray) -> np.ndarray:
        return super().begin(centres) if self._sweeper is None else self._sweep(self._sweeper, 0, 0.0).labels

    def iterate(self, centres: np.ndarray, most: int, tol: float) -> Iterations:
        return super().iterate(centres, most, tol) if self._sweeper is None else self._sweep(self._sweeper, most, tol)

    def follow(self, centres: np.ndarray, moved: np.ndarray) -> None:
        if self._sweeper is None:
            super().follow(centres, moved)
        else:
            centres[:] = moved
            self.begin(centres)

    def own_distances(self, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return own_distances(self._X, centres, labels)

    def cost(self, centres: np.ndarray) -> float:
        return cost_about(self.summary, centres)

    def cost_about_point(self, point: np.ndarray) -> float:
        return cost_about(self.summary, point)


class DensePoints:
    def __init__(self, X: np.ndarray, weights: np.ndarray | None) -> None:
        self.X, self.weights = X, weights

    @cached_property
    def coded(self) -> CodedRows | None:
        return _coded(self.X)

    @cached_property
    def singles(self) -> Singles | None:
        return as_singles(self.X)

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return self.X[ids]

    def seeder(self, k: int, n_trials: int, first: int) -> DenseSeeder:
        narrow = self.X.shape[1] < SEEDING_CODES_FROM_FEATURES or sweep_pays(self.X, k)
        return DenseSeeder(self.X, self.weights, self.singles if narrow else self.coded, n_trials, first)

    def run(self, centres: np.ndarray) -> DenseRun:
        return DenseRun(self, centres)

    def summarise(self, centres: np.ndarray) -> tuple[np.ndarray, Summary, float]:
        """The labels, the clusters' sums and the cost under these centres."""
        labels, sums = nearest_centres(self.X, centres), RunningSums(self.X, self.weights, centres)
        sums.update(labels)
        return labels, sums.summary, cost_about(sums.summary, centres)
