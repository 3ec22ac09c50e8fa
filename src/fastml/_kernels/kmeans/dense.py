"""Dense rows as the k-means drivers see them."""

from functools import cached_property

import numpy as np

from fastml._kernels.kmeans.assignment import Assigner, label_exactly
from fastml._kernels.kmeans.seeding import DenseSeeder
from fastml._kernels.kmeans.sums import RunningSums, Summary, cost_about
from fastml._kernels.primitives.codes import CodedRows, encode, fit_grid
from fastml._kernels.primitives.metrics import Euclidean
from fastml._runtime.launch import claim, count_blocks, join, parallel

CODES_FROM_ROWS = 2048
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


class DenseRun:
    """One run of Lloyd's iteration."""

    def __init__(self, points: "DensePoints", centres: np.ndarray) -> None:
        self._X = points.X
        self._sums = RunningSums(points.X, points.weights, centres)
        coded = points.coded if _codes_pay(points.X, len(centres), passes=20) else None
        self.assign = Assigner(points.X, len(centres), coded, keeps_bounds=True).assign
        self.update, self.summary = self._sums.update, self._sums.summary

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

    def rows(self, ids: np.ndarray) -> np.ndarray:
        return self.X[ids]

    def seeder(self, n_trials: int, first: int) -> DenseSeeder:
        return DenseSeeder(self.X, self.weights, self.coded, n_trials, first)

    def run(self, centres: np.ndarray) -> DenseRun:
        return DenseRun(self, centres)

    def summarise(self, centres: np.ndarray) -> tuple[np.ndarray, Summary, float]:
        """The labels, the clusters' sums and the cost under these centres."""
        labels, sums = nearest_centres(self.X, centres), RunningSums(self.X, self.weights, centres)
        sums.update(labels)
        return labels, sums.summary, cost_about(sums.summary, centres)
