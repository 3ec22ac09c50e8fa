"""Stand-ins for the Hessian of a penalised logistic loss, from its diagonal to all of it, and what each costs."""

import math
from itertools import combinations
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fastml._kernels.linear.logistic_pass import LogisticSample
from fastml._runtime.compile import kernel

DIAGONAL, BLOCKS, FULL = range(3)
CALL_NANOSECONDS = 5e4  # of the Python around a pass
MOST_BYTES = 2**27
NEGLECTED = 1e-3
DAMPING = {4: 1e-6, 8: 1e-13}  # by the item size of the products


@kernel
def _equilibrate(block: np.ndarray, scales: np.ndarray) -> None:
    for i in range(len(block)):
        scales[i] = 1 / math.sqrt(block[i, i]) if block[i, i] > 0 else 0.0
    for i in range(len(block)):
        line = block[i]
        for j in range(len(line)):
            line[j] *= scales[i] * scales[j]


@kernel
def _assemble(pairs: np.ndarray, blocks: np.ndarray, fixes_sum: bool, out: np.ndarray) -> None:
    """Add the pairs' negated blocks to the Hessian. A row of its blocks sums to zero.

    Adding one number to all outputs changes no loss. If steps never do that, `fixes_sum` gives it curvature.
    """
    size = blocks.shape[1]
    for number in range(len(pairs)):
        one, other = pairs[number, 0] * size, pairs[number, 1] * size
        for i in range(size):
            for top, left, sign in ((one, one, 1), (other, other, 1), (one, other, -1), (other, one, -1)):
                line, source = out[top + i, left:], blocks[number, i]
                for j in range(size):
                    line[j] += sign * source[j]
    for i in range(size if fixes_sum else 0):
        total = 0.0
        for k in range(i, len(out), size):
            total += out[k, k] * (size / len(out)) ** 2
        for k in range(i, len(out), size):
            for j in range(i, len(out), size):
                out[k, j] += total


@kernel
def _penalise(block: np.ndarray, ridge: np.ndarray, has_intercept: bool) -> None:
    for i in range(len(block)):
        block[i, i] += ridge[i % len(ridge)]
        if i % len(ridge) == len(ridge) - 1 and not has_intercept:
            for j in range(len(block)):
                block[i, j] = block[j, i] = 0


class Factors:
    """Of positive definite blocks, scaled to a unit diagonal and damped past their rounding. Spoils the blocks."""

    def __init__(self, blocks: np.ndarray, damping: float) -> None:
        self.scales, self.factors = np.empty(blocks.shape[:2]), []
        for block, scales in zip(blocks, self.scales, strict=True):
            _equilibrate(block, scales)
            failed, extra = 1, damping
            while failed:
                block.ravel()[:: len(block) + 1], extra = 1 + extra, 100 * extra
                factor, failed = dpotrf(block.T, 1, 0)
                if failed and extra > 1e6:
                    raise FloatingPointError
            self.factors.append(factor)

    def solve(self, right: np.ndarray) -> np.ndarray:
        """For (n_vectors, n_blocks, size)."""
        right = right * self.scales
        for number, factor in enumerate(self.factors):
            right[:, number] = dpotrs(factor, right[:, number].T, 1)[0].T
        return right * self.scales


class Curvature:
    """`ridge` is the penalty's curvature for each row of a point. Without an intercept, the last row stays put."""

    def __init__(self, sample: LogisticSample, ridge: np.ndarray, has_intercept: bool) -> None:
        self.sample, self.ridge, self.has_intercept = sample, ridge, has_intercept
        self.level, self._dtype = DIAGONAL, sample.product_dtype
        self._shares = [1.0, 1.0, 1.0]  # of the rows that each level last had to multiply
        self._solver: Any = None
        self._neglected = NEGLECTED * bool(ridge[0])

    def nanoseconds(self, level: int) -> float:
        """A guess at the time of `update`; infinite where the memory would be out of proportion."""
        (size, width), sample = self.sample.shape, self.sample
        if level == DIAGONAL:
            return sample.pass_nanoseconds / (1 if width == 1 else 2) + CALL_NANOSECONDS
        n_products = width if level == BLOCKS else max(width * (width - 1) // 2, 1)
        n_blocks, side = (width, size) if level == BLOCKS else (1, size * width)
        if 32 * n_blocks * side * side > max(MOST_BYTES * 2, 4 * sample.n_values):
            return np.inf
        products = n_products * (self._shares[level] * sample.curvature_nanoseconds() + sample.n_rows)
        return products + n_blocks * side * side * (8 + side / 100) + CALL_NANOSECONDS

    def hessian(self, fixes_sum: bool = False) -> np.ndarray:
        """At the last point kept, with the outputs one after the other."""
        size, width = self.sample.shape
        pairs = np.array(list(combinations(range(width), 2))) if width > 1 else None
        blocks, self._shares[FULL] = self.sample.curvatures(pairs, self._neglected, self._dtype)
        hessian = blocks[0] if pairs is None else np.zeros((width * size, width * size))
        if pairs is not None:
            _assemble(pairs, blocks, fixes_sum, hessian)
        _penalise(hessian, self.ridge, self.has_intercept)
        return hessian

    def _inverse_diagonal(self, point: np.ndarray) -> np.ndarray:
        diagonal = self.sample.diagonal(point) + self.ridge[:, None]
        diagonal[-1] *= self.has_intercept
        return 1 / np.where(diagonal > 0, diagonal, np.inf)

    def update(self, level: int, point: np.ndarray) -> None:
        """To the last point kept."""
        self.level = level
        if level == DIAGONAL:
            self._solver = self._inverse_diagonal(point)
            return
        if level == BLOCKS:
            blocks, self._shares[BLOCKS] = self.sample.curvatures(None, 10 * self._neglected, self._dtype)
            for block in blocks:
                _penalise(block, self.ridge, self.has_intercept)
        else:
            blocks = self.hessian(fixes_sum=True)[None]
        self._solver = Factors(blocks, DAMPING[self._dtype.itemsize])
        if self._dtype.itemsize == 4 and min(factor.diagonal().min() for factor in self._solver.factors) < 1e-2:
            self._dtype = np.dtype(np.float64)

    def drop_shortcuts(self) -> None:
        """Multiply all rows from now on, in float64. An outlier can shape the Hessian with very little weight."""
        self._neglected, self._dtype = 0.0, np.dtype(np.float64)

    def adopt(self, other: "Curvature", ratio: float) -> None:
        """Take over that of a sample with fewer rows by this ratio."""
        self.level, self._solver, self._shares, self._dtype = other.level, other._solver, other._shares, other._dtype
        if self.level == DIAGONAL:
            self._solver /= ratio
        else:
            self._solver.scales /= ratio**0.5

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """Its inverse times each of some flat points."""
        size, width = self.sample.shape
        points = vectors.reshape(-1, size, width)
        if self.level == DIAGONAL:
            return (points * self._solver).reshape(vectors.shape)
        found = self._solver.solve(points.transpose(0, 2, 1).reshape(len(points), *self._solver.scales.shape))
        found = found.reshape(-1, width, size)
        if width > 1:
            found -= found.sum(axis=1, keepdims=True) / width
        return found.transpose(0, 2, 1).reshape(vectors.shape)
