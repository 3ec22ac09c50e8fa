"""Each class's sums over one chunk of rows, and how those of two chunks combine."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.linear.design import Design, as_design, count_parts, row_nanoseconds
from fastml._kernels.pairwise.matrices import Rows
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import LANES, doubles, last_doubles
from fastml._kernels.primitives.multiply import line_width
from fastml._kernels.primitives.simd import unsigned
from fastml._runtime.compile import kernel
from fastml._runtime.launch import claim, join, parallel

BLOCK_VALUES = 2048
NO_WEIGHTS = np.empty(0)


class ClassMoments(NamedTuple):
    """Each is (n_classes, n_columns), over the values that are not missing."""

    weights: np.ndarray
    means: np.ndarray  # 0 where there is no weight
    squares: np.ndarray  # about the means

    def plus(self, other: "ClassMoments") -> "ClassMoments":
        weights, gaps = self.weights + other.weights, other.means - self.means
        shares = other.weights / np.where(weights > 0, weights, 1)
        between = np.square(gaps * np.sqrt(shares * self.weights))
        return ClassMoments(weights, self.means + gaps * shares, self.squares + other.squares + between)

    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and variance over all classes. A constant column's variance is exactly 0."""
        totals, pivot = (
            self.weights.sum(axis=0),
            self.means[self.weights.argmax(axis=0), np.arange(self.means.shape[1])],
        )
        totals[totals == 0] = 1
        gaps = np.where(self.weights > 0, self.means - pivot, 0)
        offsets = (self.weights * gaps).sum(axis=0) / totals
        return pivot + offsets, (self.squares + self.weights * np.square(gaps - offsets)).sum(axis=0) / totals


@kernel
def _find_pivots(
    X: np.ndarray, labels: np.ndarray, weights: np.ndarray, n_open: np.ndarray, pivots: np.ndarray
) -> None:
    """Replace each NaN with the first value of its class and column. `n_open` counts those of each class."""
    n_left = len(pivots)
    for i in range(len(X)):
        label = unsigned(labels[i])
        if n_open[label] and (not len(weights) or weights[i] > 0):
            for f in range(X.shape[1]):
                if pivots[label, f] != pivots[label, f] and X[i, f] == X[i, f]:
                    pivots[label, f] = X[i, f]
                    n_open[label] -= 1
            n_left -= not n_open[label]
            if not n_left:
                return
    for label in range(len(pivots)):
        for f in range(X.shape[1]):
            pivots[label, f] = pivots[label, f] if pivots[label, f] == pivots[label, f] else 0.0


@parallel
def _sum_moments(
    team: np.ndarray, X: np.ndarray, labels: np.ndarray, weights: np.ndarray, pivots: np.ndarray, totals: np.ndarray,
    n_missing: np.ndarray,
) -> None:  # fmt: skip
    """`totals` is (n_parts, n_classes, 3, padded): weights, and sums and squares about the pivots."""
    join(team)
    for part in claim(team):
        sums, missing = totals[part], 0
        for i in range(part * len(X) // len(totals), (part + 1) * len(X) // len(totals)):
            x, label, weight = X[unsigned(i)], labels[unsigned(i)], weights[unsigned(i)] if len(weights) else 1.0
            for f in range(0, len(x), LANES):
                values = doubles(x, f) if f + LANES <= len(x) else last_doubles(x, f)
                is_there = values == values
                gaps = simd.select(is_there, values - simd.load(pivots, (label, f), LANES), 0)
                missing |= simd.bits(~is_there)
                counted, weighted = simd.load(sums, (label, 0, f), LANES), gaps * weight
                simd.store(sums, (label, 0, f), simd.select(is_there, counted + weight, counted))
                simd.store(sums, (label, 1, f), simd.load(sums, (label, 1, f), LANES) + weighted)
                simd.store(
                    sums, (label, 2, f), simd.multiply_add(gaps, weighted, simd.load(sums, (label, 2, f), LANES))
                )
        n_missing[part] = missing


def class_moments(
    X: np.ndarray, labels: np.ndarray, n_classes: int, weights: np.ndarray | None
) -> tuple[ClassMoments, bool]:
    """And whether X holds NaN. Infinity makes the squares NaN or infinite."""
    (n, width), weights = X.shape, NO_WEIGHTS if weights is None else weights
    pivots, nanoseconds = np.zeros((n_classes, -(-width // LANES) * LANES)), n * (3 + 0.3 * width)
    pivots[:, :width] = np.nan
    _find_pivots(X, labels, weights, np.full(n_classes, width), pivots)
    n_parts = count_parts(nanoseconds, 2e4 + 60 * pivots.size)
    for _ in range(2):  # again if a pivot proves to be an outlier
        totals, missing = np.zeros((n_parts, n_classes + 1, 3, pivots.shape[1])), np.empty(n_parts, np.int64)
        _sum_moments(n_parts, nanoseconds, X, labels, weights, pivots, totals, missing)
        counts, sums, squares = totals[:, :-1, :, :width].sum(axis=0).transpose(1, 0, 2)
        with np.errstate(invalid="ignore", over="ignore"):
            offsets = sums / np.where(counts > 0, counts, 1)
            pivots[:, :width] += offsets
            shifts = offsets * sums
            centred = np.maximum(squares - shifts, 0)
        if not (shifts > 1e3 * centred).any():
            break
    return ClassMoments(counts, pivots[:, :width], centred), bool(missing.any())


@parallel
def _sum_rows(
    team: np.ndarray, design: Design, labels: np.ndarray, weights: np.ndarray, size: int, totals: np.ndarray,
    lowest: np.ndarray,
) -> None:  # fmt: skip
    join(team)
    for part in claim(team):
        low, stop = 0.0, (part + 1) * len(labels) // len(totals)
        for first in range(part * len(labels) // len(totals), stop, size):
            for i in range(first, min(first + size, stop)):
                weight = weights[unsigned(i)] if len(weights) else 1.0
                design.add_row(i, weight, False, totals[part, unsigned(labels[unsigned(i)])])
            low = min(low, design.lowest(first, min(first + size, stop)))
        lowest[part] = low


def class_sums(X: Rows, labels: np.ndarray, n_classes: int, weights: np.ndarray | None) -> tuple[np.ndarray, bool]:
    """The weighted sum of each class's rows, and whether a value is negative."""
    (n, width), nanoseconds = X.shape, X.shape[0] * (4 + 2 * row_nanoseconds(X))
    totals = np.zeros((count_parts(nanoseconds, 2e4 + 40 * n_classes * width), n_classes, line_width(width + LANES, 8)))
    lowest, size = np.empty(len(totals)), BLOCK_VALUES * n // (X.size + n) + 1
    weights = NO_WEIGHTS if weights is None else weights
    _sum_rows(len(totals), nanoseconds, as_design(X), labels, weights, size, totals, lowest)
    return totals[:, :, :width].sum(axis=0), bool(lowest.any())
