"""One pass of a Gaussian mixture over rows: densities, responsibilities and their sums, a block at a time in lanes."""

import math
from typing import NamedTuple

import numpy as np

from fastml._kernels.primitives import simd
from fastml._kernels.primitives.exponential import exp2, log2
from fastml._kernels.primitives.panels import fill_panel, padded
from fastml._kernels.primitives.products import SIDE, add_products
from fastml._kernels.primitives.simd import Vec, unsigned
from fastml._kernels.primitives.tile import ROWS, WIDTH, Products, half_tile, tile
from fastml._runtime.compile import inlined, outlined
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import aligned_empty, require_memory
from fastml._runtime.threads import thread_count

NEGLIGIBLE = 1e-30  # a responsibility that changes no sum
MOST_BLOCK = 512
MOST_CHOSEN = MOST_BLOCK + WIDTH
LN2 = math.log(2)


class Gaussians(NamedTuple):
    means: np.ndarray
    factors: np.ndarray  # (k, d, d): lower triangles that whiten a centred row; or (k, 1, d), their diagonals
    offsets: np.ndarray  # the logarithms of the weights times the peak densities
    white_means: np.ndarray = np.empty((0, 0))  # less the first, if all share one triangle: rows are then whitened once


class Rowwise(NamedTuple):
    """Arrays with an entry for each row, or empty. Labels and shares are read in a pass without `offsets`."""

    weights: np.ndarray = np.empty(0)
    labels: np.ndarray = np.empty(0, np.int64)
    shares: np.ndarray = np.empty((0, 0))
    scores: np.ndarray = np.empty(0)


class _Room(NamedTuple):
    panels: np.ndarray  # of a block, and then of the rows chosen from it
    centred: np.ndarray  # two panels: the second is whitened
    shares: np.ndarray  # (k + 1, rows in a block, padded); the last is for those chosen
    lines: np.ndarray


@inlined
def _centred(panel: np.ndarray, f: int, mean: np.ndarray) -> Vec:
    return simd.convert(simd.load(panel, (f, 0), WIDTH), np.float64) - mean[f]


@inlined
def _squares(gaussians: Gaussians, c: int, panel: np.ndarray, spare: np.ndarray) -> Vec:
    """The squared Mahalanobis distances. The components must come in order."""
    total, factor, mean, d = simd.splat(0, np.float64, WIDTH), gaussians.factors[c], gaussians.means[c], len(panel)
    centred, is_tied = spare[0], len(gaussians.white_means) > 0
    if c and is_tied:
        for f in range(d):
            white = _centred(spare[1], f, gaussians.white_means[c])
            total = simd.multiply_add(white, white, total)
        return total
    if len(factor) == 1:
        for f in range(d):
            white = _centred(panel, f, mean) * factor[0, f]
            total = simd.multiply_add(white, white, total)
        return total
    out = simd.stack_array(np.float64, ROWS, WIDTH)
    for f in range(d):
        simd.store(centred, (f, 0), _centred(panel, f, mean))
    first = 0
    while first < d:  # the short lines come first, where a tile that is not full wastes least
        n = ROWS if first else (d - 1) % ROWS + 1
        if n > ROWS // 2:
            tile(Products(), factor, None, first, centred[: first + n], out)
        else:
            half_tile(Products(), factor, None, first, centred[: first + n], out)
        for r in range(n):
            white = simd.load(out, (r, 0), WIDTH)
            total = simd.multiply_add(white, white, total)
            if is_tied:
                simd.store(spare, (1, first + r, 0), white)
        first += n
    return total


@inlined
def _share_out(gaussians: Gaussians, room: _Room, at: int, labels: np.ndarray) -> Vec:
    """Set the responsibilities, and any labels, of the panel that starts here. Return its log densities."""
    peak, best = simd.splat(-np.inf, np.float64, WIDTH), simd.splat(0, np.int64, WIDTH)
    for c in range(len(gaussians.means)):
        squares = simd.minimum(_squares(gaussians, c, room.panels[unsigned(at // WIDTH)], room.centred), 1e300)
        simd.store(room.shares, (c, at), simd.multiply_add(squares, -0.5, gaussians.offsets[c]))
    for c in range(len(gaussians.means)):
        logs = simd.load(room.shares, (c, at), WIDTH)
        best, peak = simd.select(logs > peak, c, best), simd.maximum(logs, peak)
    total = simd.splat(0, np.float64, WIDTH)
    for c in range(len(gaussians.means)):
        powers = (simd.load(room.shares, (c, at), WIDTH) - peak) * (1 / LN2)
        shares = (
            exp2(simd.select(powers > -900, powers, -np.inf))
            if simd.bits(powers > -900)
            else simd.splat(0, np.float64, WIDTH)
        )
        simd.store(room.shares, (c, at), shares)
        total += shares
    simd.store(room.shares, (len(gaussians.means), at), 1 / total)
    if len(labels):
        simd.store_rest(labels, at, best)
    return peak + log2(total) * LN2


@outlined
def _add_moments(
    X: np.ndarray, mean: np.ndarray, shares: np.ndarray, is_full: bool, room: _Room, out: np.ndarray
) -> None:
    """Of a block X. In full: the products of (1, x - mean). Else, in two rows: (1, x - mean), and its squares."""
    d, n, ids = X.shape[1], len(shares), simd.stack_array(np.int32, None, MOST_CHOSEN)
    n_chosen = 0
    for at in range(0, n, WIDTH):
        n_chosen += simd.count_bits(simd.bits(simd.load(shares, at, WIDTH) > NEGLIGIBLE))
    is_packed, panels = n_chosen * (d + 8) < n * d * (1.0 if is_full else 0.5), room.panels
    if is_packed:
        n_chosen = 0
        for at in range(0, n, WIDTH):
            n_chosen = simd.append_bits(simd.bits(simd.load(shares, at, WIDTH) > NEGLIGIBLE), at, ids, n_chosen)
        simd.store(ids, n_chosen, simd.splat(0, np.int32, WIDTH))
        n = (n_chosen + WIDTH - 1) // WIDTH * WIDTH
        panels, every, shares = panels[len(panels) // 2 :], shares, room.shares[-1]
        for at in range(n):
            shares[at] = every[np.uint32(ids[at])] if at < n_chosen else 0.0
        for at in range(0, n, WIDTH):
            fill_panel(X, ids, at, panels[unsigned(at // WIDTH)])
    if not n_chosen:
        return
    if is_full:
        for at in range(0, n, WIDTH):
            panel, found = panels[unsigned(at // WIDTH)], simd.load(shares, at, WIDTH)
            roots = simd.sqrt(simd.select(found > NEGLIGIBLE, found, 0))
            simd.store(room.lines, (0, at), roots)
            for f in range(d):
                simd.store(room.lines, (f + 1, at), _centred(panel, f, mean) * roots)
        add_products(room.lines, n, out)
        return
    for f in range(-1, d):
        sums = squares = simd.splat(0, np.float64, WIDTH)
        for at in range(0, n, WIDTH):
            values = _centred(panels[unsigned(at // WIDTH)], f, mean) if f >= 0 else simd.splat(1, np.float64, WIDTH)
            weighted = values * simd.load(shares, at, WIDTH)
            sums, squares = sums + weighted, simd.multiply_add(weighted, values, squares)
        out[0, f + 1] += simd.lane_sum(sums)
        out[1, f + 1] += simd.lane_sum(squares)


@parallel
def _pass(
    team: np.ndarray, X: np.ndarray, gaussians: Gaussians, centres: np.ndarray, rowwise: Rowwise, part_rows: int,
    rooms: _Room, totals: np.ndarray, moments: np.ndarray,
) -> None:  # fmt: skip
    thread = join(team)
    room, k = (
        _Room(rooms.panels[thread], rooms.centred[thread], rooms.shares[thread], rooms.lines[thread]),
        len(gaussians.means),
    )
    size = len(room.panels) // 2 * WIDTH
    for part in claim(team):
        for top in range(part * part_rows, min((part + 1) * part_rows, len(X)), size):
            block, scores = X[top : top + size], simd.splat(0, np.float64, WIDTH)
            for at in range(0, len(block), WIDTH):
                fill_panel(block, None, at, room.panels[unsigned(at // WIDTH)])
                weights = simd.select(simd.first_lanes(len(block) - at, WIDTH), simd.splat(1, np.float64, WIDTH), 0)
                weights = simd.load_rest(rowwise.weights, top + at, WIDTH) if len(rowwise.weights) else weights
                if len(gaussians.offsets):
                    found = _share_out(gaussians, room, at, rowwise.labels[top:])
                    scores, weights = scores + found * weights, weights * simd.load(room.shares, (k, at), WIDTH)
                    if len(rowwise.scores):
                        simd.store_rest(rowwise.scores, top + at, found)
                for c in range(k):
                    if len(gaussians.offsets):
                        shares = simd.load(room.shares, (c, at), WIDTH) * weights
                    elif len(rowwise.labels):
                        shares = simd.select(simd.load_rest(rowwise.labels, top + at, WIDTH) == c, weights, 0)
                    else:
                        shares = simd.load_rest(rowwise.shares[c], top + at, WIDTH) * weights
                    simd.store(room.shares, (c, at), shares)
                    if len(rowwise.shares) and len(gaussians.offsets):
                        simd.store_rest(rowwise.shares[c], top + at, shares)
            totals[part] += simd.lane_sum(scores)
            for c in range(moments.shape[1]):
                shares_of_block = room.shares[c][: (len(block) + WIDTH - 1) // WIDTH * WIDTH]
                _add_moments(block, centres[c], shares_of_block, gaussians.factors.shape[1] > 1, room, moments[part, c])


class Passes:
    """Over the rows of X, for k components whose covariances are full or diagonal."""

    def __init__(self, X: np.ndarray, k: int, is_full: bool, with_moments: bool) -> None:
        (n, d), self.X, self.is_full = X.shape, X, is_full and X.shape[1] > 1
        width, size = count_blocks(d + 1, SIDE) * SIDE, min(padded(n), MOST_BLOCK)
        self._shape = k * with_moments, width if self.is_full else 2, width
        self._nanoseconds = n * (k * (2 + d * (d / 50 if self.is_full else 0.1)) + d)
        self._n_parts, self._part_rows, n_sums = 1, size, k * with_moments * self._shape[1] * width
        if n > size:
            most_parts = max(min(64, 2**22 // (1 + n_sums)), int(self._nanoseconds / 1e8))
            self._part_rows = count_blocks(n, size * max(1, min(most_parts, int(self._nanoseconds / 15_000)))) * size
            self._n_parts = count_blocks(n, self._part_rows)
        require_memory(8 * (self._n_parts + 6) * n_sums, "The covariances' sums", "Use covariance_type='diag'.")
        n_threads, allocate = (thread_count(), aligned_empty) if n > WIDTH else (1, np.empty)
        self._rooms = _Room(
            allocate((n_threads, 2 * size // WIDTH, d, WIDTH), X.dtype),
            allocate((n_threads, 2, d, WIDTH), np.float64),
            allocate((n_threads, k + 1, size + 8), np.float64),
            allocate((n_threads, width if with_moments else 0, size + 8), np.float64),
        )
        if with_moments:
            self._rooms.lines[:, d + 1 :] = 0

    def run(
        self, gaussians: Gaussians, rowwise: Rowwise, centres: np.ndarray | None = None
    ) -> tuple[float, np.ndarray]:
        """The weighted sum of the log densities, and each component's moments about its mean or given centre."""
        totals, moments = np.zeros(self._n_parts), np.zeros((self._n_parts, *self._shape))
        centres = gaussians.means if centres is None else centres
        _pass(
            self._n_parts,
            self._nanoseconds,
            self.X,
            gaussians,
            centres,
            rowwise,
            self._part_rows,
            self._rooms,
            totals,
            moments,
        )
        return (totals[0], moments[0]) if self._n_parts == 1 else (totals.sum(), moments.sum(axis=0))
