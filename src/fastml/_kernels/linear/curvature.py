"""Stand-ins for the Hessian of a penalised logistic loss, from its diagonal to all of it, and what each costs."""

from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from fastml._kernels.linear.gram import product_dtype
from fastml._kernels.linear.logistic_pass import LogisticSample

DIAGONAL, BLOCKS, FULL = range(3)
CALL_NANOSECONDS = 5e4  # of the Python around a pass
MOST_BYTES = 2**27
NEGLECTED = 1e-3
DAMPING = {4: 1e-6, 8: 1e-13}  # by the item size of the products


class Factors:
    """Of positive definite blocks, scaled to a unit diagonal and damped past their rounding. Spoils the blocks."""

    def __init__(self, blocks: np.ndarray, damping: float) -> None:
        diagonals = np.einsum("ijj->ij", blocks)
        self.scales = 1 / np.sqrt(np.where(diagonals > 0, diagonals, np.inf))
        blocks *= self.scales[:, None]
        blocks *= self.scales[:, :, None]
        self.factors, self.least_pivot = [], 1.0
        for block, diagonal in zip(blocks, diagonals, strict=True):
            failed, extra = 1, damping
            while failed:
                diagonal[:], extra = 1 + extra, 100 * extra
                factor, failed = dpotrf(block.T, 1, 0)
                if failed and extra > 1e6:
                    raise FloatingPointError
            self.factors.append(factor)
            self.least_pivot = min(self.least_pivot, factor.diagonal().min() ** 2)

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
        self.level, self._dtype = DIAGONAL, product_dtype(sample.X)
        self._shares = [1.0, 1.0, 1.0]  # of the rows that each level last had to multiply
        self._solver: Any = None

    def nanoseconds(self, level: int) -> float:
        """A guess at the time of `update`; infinite where the memory would be out of proportion."""
        (size, width), sample = self.sample.shape, self.sample
        if level == DIAGONAL:
            return sample.pass_nanoseconds / (1 if width == 1 else 2) + CALL_NANOSECONDS
        n_products = width if level == BLOCKS else max(width * (width - 1) // 2, 1)
        n_blocks, side = (width, size) if level == BLOCKS else (1, size * width)
        if 32 * n_blocks * side * side > max(MOST_BYTES * 2, 4 * sample.X.size):
            return np.inf
        products = n_products * (self._shares[level] * sample.curvature_nanoseconds() + sample.n_rows)
        return products + n_blocks * side * side * (8 + side / 100) + CALL_NANOSECONDS

    def hessian(self) -> np.ndarray:
        """At the last point kept, with the outputs one after the other."""
        (size, width), neglected = self.sample.shape, NEGLECTED * self.ridge.any()
        pairs = np.transpose(np.triu_indices(width, 1)) if width > 1 else None
        blocks, self._shares[FULL] = self.sample.curvatures(pairs, neglected, self._dtype)
        if pairs is not None:
            whole, outputs = np.zeros((width, size, width, size)), np.arange(width)
            whole[pairs[:, 0], :, pairs[:, 1]] = whole[pairs[:, 1], :, pairs[:, 0]] = -blocks
            whole[outputs, :, outputs] = -whole.sum(axis=2)
            blocks = whole
        return self._penalised(blocks.reshape(1, width * size, width * size))[0]

    def _penalised(self, blocks: np.ndarray) -> np.ndarray:
        size = len(self.ridge)
        np.einsum("ijj->ij", blocks)[:] += np.tile(self.ridge, blocks.shape[1] // size)
        if not self.has_intercept:
            blocks[:, size - 1 :: size] = blocks[:, :, size - 1 :: size] = 0
        return blocks

    def update(self, level: int, point: np.ndarray) -> None:
        """To the last point kept."""
        (size, width), self.level = self.sample.shape, level
        if level == DIAGONAL:
            diagonal = self.sample.diagonal(point) + self.ridge[:, None]
            diagonal[-1] *= self.has_intercept
            self._solver = 1 / np.where(diagonal > 0, diagonal, np.inf)
            return
        if level == BLOCKS:
            blocks, self._shares[BLOCKS] = self.sample.curvatures(None, 10 * NEGLECTED * self.ridge.any(), self._dtype)
            blocks = self._penalised(blocks)
        else:
            blocks = self.hessian()[None]
            if width > 1:  # adding one number to all outputs changes no loss, and steps never do it
                diagonals = np.einsum("kili->kli", blocks.reshape(width, size, width, size))
                diagonals += np.einsum("kki->i", diagonals) / width**2
        self._solver = Factors(blocks, DAMPING[self._dtype.itemsize])
        if self._solver.least_pivot < 1e-4:
            self._dtype = np.dtype(np.float64)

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
