"""The memory of limited-memory BFGS."""

from collections.abc import Callable

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.metrics import total_steps
from fastml._kernels.primitives.tile import Products
from fastml._runtime.compile import kernel

MOST_PAIRS, LEAST_PAIRS, MOST_VALUES = 30, 7, 100_000


@kernel
def dot(x: np.ndarray, y: np.ndarray) -> float:
    """Without BLAS, whose threads would spin against those of the passes."""
    return total_steps(Products(), x, y)


@kernel
def _recur(pairs: np.ndarray, numbers: np.ndarray, n_seen: int, backwards: bool, vector: np.ndarray) -> None:
    """One of the two loops, in place. `numbers` has each pair's product, and room for its share."""
    n = min(n_seen, len(pairs))
    for turn in range(n):
        slot = (n_seen - 1 - turn if backwards else n_seen - n + turn) % len(pairs)
        share = total_steps(Products(), pairs[slot, 0 if backwards else 1], vector) / numbers[slot, 0]
        factor, other = -share if backwards else numbers[slot, 1] - share, pairs[slot, 1 if backwards else 0]
        numbers[slot, 1] = share
        for at in range(len(vector)):
            vector[simd.unsigned(at)] += factor * other[at]


class Secants:
    """The last steps and their changes of the gradient, which correct a given stand-in for the Hessian."""

    def __init__(self, size: int) -> None:
        self._pairs = np.empty((min(max(MOST_VALUES // size, LEAST_PAIRS), MOST_PAIRS), 2, size))
        self._numbers, self.n_seen = np.empty((len(self._pairs), 2)), 0
        self.excess = 0.0  # the most by which the curvature along a step has exceeded the stand-in's, as a ratio

    def add(self, step: np.ndarray, change: np.ndarray) -> None:
        if (product := dot(step, change)) > 0:
            slot = self.n_seen % len(self._pairs)
            self._pairs[slot, 0], self._pairs[slot, 1], self._numbers[slot, 0] = step, change, product
            self.n_seen += 1

    def solve(self, vector: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The inverse of the corrected Hessian times the vector. `solve` does that for the stand-in, to rows."""
        if not self.n_seen:
            return solve(vector[None])[0]
        last = (self.n_seen - 1) % len(self._pairs)
        both = np.array([vector, self._pairs[last, 1]])
        _recur(self._pairs, self._numbers, self.n_seen, True, both[0])
        found = solve(both)
        length = dot(both[1], np.ascontiguousarray(found[1]))
        self.excess = max(self.excess, length / self._numbers[last, 0])
        vector = found[0] * (self._numbers[last, 0] / length if length > 0 else 1.0)
        _recur(self._pairs, self._numbers, self.n_seen, False, vector)
        return vector
