"""Silhouettes, from blocks of distances that are added up by cluster while they are in cache."""

from typing import Any

import numpy as np

from fastml._kernels.pairwise.matrices import Rows, checked_matrix
from fastml._kernels.primitives import simd
from fastml._runtime.launch import claim, count_blocks, join, parallel

SIDE = 1024
LANES = 32
ROWS_PER_BLOCK, COLUMNS_PER_BLOCK = 32, 8 * LANES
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


def silhouettes(metric: Any, X: Rows, labels: np.ndarray) -> np.ndarray:
    """Labels are numbers from 0, all in use. With no metric, X holds the distances."""
    n, counts, order = len(labels), np.bincount(labels), labels.argsort(kind="stable")
    labels, out, no_runs = labels[order], np.empty(n), np.empty((0, 3), np.int64)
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
        inside = means[places] * counts[own] / np.maximum(counts[own] - 1, 1)
        means[places] = np.inf
        outside = means.min(axis=0)
        larger = np.maximum(inside, outside)
        out[order[left : left + side]] = np.where(counts[own] > 1, outside - inside, 0) / np.where(
            larger > 0, larger, 1
        )
        if not is_mirrored:
            sums[:] = 0
    return out
