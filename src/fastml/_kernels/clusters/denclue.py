"""DENCLUE 2.0's hill climbing: each step goes to the mean of the points, weighted by a Gaussian kernel."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.pairwise.gram import SUM_LANES, Gram, add_kernel_sums
from fastml._kernels.pairwise.points import DensePoints, KernelFunction
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.kdtree import split_points
from fastml._kernels.primitives.panels import padded
from fastml._kernels.primitives.tile import WIDTH
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch
from fastml._runtime.progress import steps

BLOCK_ROWS = 24
LEAST_DENSITY = 1e-12  # below it, the terms that are left out would steer a climb, so the row stays
CUTOFF = 2 * 37.0  # squared, in bandwidths: the kernel is below 1e-16 beyond it


class Summits(NamedTuple):
    ends: np.ndarray
    first_densities: np.ndarray
    last_densities: np.ndarray
    n_steps: int


@parallel
def _sum_kernels(
    team: np.ndarray, gram: Gram, rows: np.ndarray, ids: np.ndarray, panels: np.ndarray, coefs: np.ndarray,
    boxes: np.ndarray, all_sums: np.ndarray, all_boxes: np.ndarray, out: np.ndarray,
) -> None:  # fmt: skip
    """For each row, the sums of the kernel times each line of `coefs`, over the panels whose boxes are near enough."""
    thread = join(team)
    sums, box, table, d = all_sums[thread], all_boxes[thread], simd.stack_array(np.float64, 1, 1), rows.shape[1]
    for block in claim(team):
        top, bottom = block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(out))
        for i in range(top, bottom):
            for f in range(d):
                box[0, f] = min(box[0, f], rows[i, f]) if i > top else rows[i, f]
                box[1, f] = max(box[1, f], rows[i, f]) if i > top else rows[i, f]
            for line in range(d + 1):
                simd.store(sums, (i - top, line, 0), simd.splat(0, np.float64, SUM_LANES))
        for p in range(len(panels)):
            apart = 0.0
            for f in range(d):
                apart += max(boxes[p, 0, f] - box[1, f], box[0, f] - boxes[p, 1, f], 0.0) ** 2
            if apart < CUTOFF:
                add_kernel_sums(gram, ids[top:bottom], ids, panels[p], coefs[p], table, sums)
        for i in range(top, bottom):
            for line in range(d + 1):
                out[i, line] = simd.lane_sum(simd.load(sums, (i - top, line, 0), SUM_LANES))


def _near_order(rows: np.ndarray) -> np.ndarray:
    return split_points(rows, 32).ids if len(rows) > 4 * WIDTH else np.arange(len(rows), dtype=np.int32)


class Landscape:
    """The density of weighted float64 points. Inside, rows are in bandwidths from the centre."""

    def __init__(self, X: np.ndarray, weights: np.ndarray, bandwidth: float) -> None:
        self._centre, self._bandwidth, n = np.median(X[:: len(X) // 64 + 1], axis=0), bandwidth, len(X)
        rows = (X - self._centre) / bandwidth
        ids = _near_order(rows)[np.arange(padded(n)).clip(max=n - 1)]
        shares, grouped = (
            np.where(np.arange(len(ids)) < n, weights[ids] / weights.sum(), 0),
            rows[ids].reshape(-1, WIDTH, X.shape[1]),
        )
        coefs = np.concatenate((grouped, np.ones((len(grouped), WIDTH, 1))), axis=2) * shares.reshape(-1, WIDTH, 1)
        self._points = DensePoints(KernelFunction("rbf", 0.5), rows, np.float64)
        self._arrays = (
            self._points.panels(ids),
            coefs.transpose(0, 2, 1).copy(),
            np.stack([grouped.min(axis=1), grouped.max(axis=1)], axis=1),
        )

    def _sums(self, rows: np.ndarray) -> np.ndarray:
        (n, d), gram = rows.shape, self._points.against(rows)
        gram, out = gram._replace(formula=gram.formula._replace(offset=-900.0)), np.empty((n, d + 1))
        rooms = scratch((BLOCK_ROWS, d + 1, SUM_LANES), np.float64), scratch((2, d + 8), np.float64)
        nanoseconds = n * len(self._arrays[0]) * WIDTH * self._points.each
        _sum_kernels(
            count_blocks(n, BLOCK_ROWS),
            nanoseconds,
            gram,
            rows,
            np.arange(n, dtype=np.int32),
            *self._arrays,
            *rooms,
            out,
        )
        return out

    def climb(self, X: np.ndarray, tol: float, max_iter: int, label: str | None) -> Summits:
        """From each row, until its step is shorter than `tol` bandwidths."""
        rows, densities, n_steps = ((X - self._centre) / self._bandwidth).clip(-1e150, 1e150), np.empty((2, len(X))), 0
        order = moving = _near_order(rows)
        for n_steps in (each + 1 for each in steps(max_iter, label)):
            sums = self._sums(before := rows[moving])
            if n_steps == 1:
                densities[0, order] = sums[:, -1]
            rows[moving] = after = np.divide(
                sums[:, :-1], sums[:, -1:], out=before.copy(), where=sums[:, -1:] > LEAST_DENSITY
            )
            if not len(
                moving := moving[np.einsum("ij,ij->i", after - before, after - before) >= max(tol * tol, 1e-300)]
            ):
                break
        densities[1, order] = self._sums(rows[order])[:, -1]
        return Summits(rows * self._bandwidth + self._centre, densities[0], densities[1], n_steps)
