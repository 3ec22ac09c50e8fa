"""Silhouettes: distances are added up by cluster straight from the tile or, for wide rows, from blocks in cache."""

from typing import Any

import numpy as np

from fastml._kernels.pairwise.matrices import Rows, checked_matrix, has_tile
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.extent import largest_size
from fastml._kernels.primitives.metrics import Metric
from fastml._kernels.primitives.panels import fill_panel
from fastml._kernels.primitives.tile import ROWS, WIDTH, tile
from fastml._runtime.launch import claim, count_blocks, join, parallel
from fastml._runtime.memory import scratch

SIDE = 1024
LANES = 32
ROWS_PER_BLOCK, COLUMNS_PER_BLOCK = 32, 8 * LANES
NARROW = 40  # up to so many columns, computing each distance twice costs less than storing it
MOST_SUMS = 2**22  # with more, each stripe keeps only its own, and each distance is computed twice


@parallel
def _add_block(
    team: np.ndarray,
    block: np.ndarray,
    row_labels: np.ndarray,
    left: int,
    column_runs: np.ndarray,
    top: int,
    sums: np.ndarray,
) -> None:
    """Add each row to `sums[its label, left:]`, and each column run (label, start, stop) to `sums[label, top:]`."""
    join(team)
    n_stripes = (block.shape[1] + COLUMNS_PER_BLOCK - 1) // COLUMNS_PER_BLOCK
    for job in claim(team):
        if job < n_stripes:
            start = job * COLUMNS_PER_BLOCK
            for i in range(len(block)):
                values, totals = block[i][start : start + COLUMNS_PER_BLOCK], sums[row_labels[i]][left + start :]
                for at in range(len(values)):
                    totals[at] += values[at]
            continue
        for i in range((job - n_stripes) * ROWS_PER_BLOCK, min((job - n_stripes + 1) * ROWS_PER_BLOCK, len(block))):
            for run in range(len(column_runs)):
                values, total = block[i][column_runs[run, 1] : column_runs[run, 2]], simd.splat(0, np.float64, LANES)
                for at in range(0, len(values), LANES):
                    some = (
                        simd.load(values, at, LANES) if at + LANES <= len(values) else simd.load_rest(values, at, LANES)
                    )
                    total += simd.convert(some, np.float64)
                sums[column_runs[run, 0], top + i] += simd.lane_sum(total)


@parallel
def _means_by_tile(
    team: np.ndarray, metric: Metric, X: np.ndarray, labels: np.ndarray, ends: np.ndarray, panels: np.ndarray,
    out: np.ndarray,
) -> None:  # fmt: skip
    panel, totals = panels[join(team)], simd.stack_array(X.dtype, ROWS, WIDTH)
    for block in claim(team):
        fill_panel(X, None, block * WIDTH, panel)
        own, start = simd.load_rest(labels, block * WIDTH, WIDTH), 0
        inside = outside = simd.splat(np.inf, np.float64, WIDTH)
        for label in range(len(ends)):
            sums = simd.splat(0, np.float64, WIDTH)
            for first in range(start, ends[label], ROWS):
                tile(metric, X, None, first, panel, totals)
                some = metric.finish(simd.load(totals, (0, 0), WIDTH))
                for r in range(1, min(ROWS, ends[label] - first)):
                    some += metric.finish(simd.load(totals, (r, 0), WIDTH))
                sums += simd.convert(some, np.float64)
            means, start = sums / (ends[label] - start), ends[label]
            inside, outside = (
                simd.select(own == label, means, inside),
                simd.select(own == label, outside, simd.minimum(means, outside)),
            )
        simd.store_rest(out[0], block * WIDTH, inside)
        simd.store_rest(out[1], block * WIDTH, outside)


def _is_narrow_and_safe(metric: Any, X: Rows) -> bool:
    """Whether the tile's totals give the distances, and no difference is so small or large that its square is lost."""
    if not (has_tile(metric, X) and metric.is_direct() and X.shape[1] <= NARROW):
        return False
    reach = float(np.finfo(X.dtype).max) ** 0.25
    return largest_size(X.reshape(-1)) < reach and np.abs(X).min(where=X != 0, initial=1) > 1 / reach


def _means_by_blocks(
    metric: Any, X: Rows, order: np.ndarray, labels: np.ndarray, counts: np.ndarray, out: np.ndarray
) -> None:
    n, no_runs = len(labels), np.empty((0, 3), np.int64)
    is_mirrored = len(counts) * n <= MOST_SUMS and metric is not None
    side = SIDE if is_mirrored else max(16, min(SIDE, MOST_SUMS // len(counts)))
    parts = [
        order[start : start + side] if metric is None else X[order[start : start + side]] for start in range(0, n, side)
    ]
    sums = np.zeros((len(counts), n if is_mirrored else side))
    for stripe, columns in enumerate(parts):
        left, own = stripe * side, labels[stripe * side : (stripe + 1) * side]
        ends = np.flatnonzero(np.diff(own, prepend=-1, append=-1))
        runs = np.stack([own[ends[:-1]], ends[:-1], ends[1:]], axis=1)
        for other in range(stripe if is_mirrored else 0, len(parts)):
            rows, top = parts[other], other * side
            block = X[np.ix_(columns, rows)].T.copy() if metric is None else checked_matrix(metric, rows, columns)
            both_ways = is_mirrored and other != stripe
            n_jobs = count_blocks(len(own), COLUMNS_PER_BLOCK) + both_ways * count_blocks(len(block), ROWS_PER_BLOCK)
            _add_block(
                n_jobs,
                0.4 * block.size,
                block,
                labels[top:],
                left * is_mirrored,
                runs if both_ways else no_runs,
                top,
                sums,
            )
        means, places = sums[:, left * is_mirrored :][:, : len(own)] / counts[:, None], (own, np.arange(len(own)))
        out[0, left : left + side], means[places] = means[places], np.inf
        out[1, left : left + side] = means.min(axis=0)
        if not is_mirrored:
            sums[:] = 0


def silhouettes(metric: Any, X: Rows, labels: np.ndarray) -> np.ndarray:
    """Labels are numbers from 0, all in use. With no metric, X holds the distances."""
    n, counts, order = len(labels), np.bincount(labels), labels.argsort(kind="stable")
    labels, means = labels[order], np.empty((2, n))  # to a row's own cluster, itself included, and to the nearest other
    if _is_narrow_and_safe(metric, X):
        panels = scratch((X.shape[1], WIDTH), X.dtype)
        _means_by_tile(
            count_blocks(n, WIDTH),
            n * n * (0.3 + 0.02 * X.shape[1]),
            metric,
            X[order],
            labels,
            counts.cumsum(),
            panels,
            means,
        )
    else:
        _means_by_blocks(metric, X, order, labels, counts, means)
    sizes, out = counts[labels], np.empty(n)
    inside = means[0] * sizes / np.maximum(sizes - 1, 1)
    larger = np.maximum(inside, means[1])
    out[order] = np.where(sizes > 1, means[1] - inside, 0) / np.where(larger > 0, larger, 1)
    return out
