"""A table as bytes: each column is cut into at most 255 bins, and the next is that of its missing values."""

from typing import NamedTuple

import numpy as np

from fastml._kernels.ensembles.histograms import MOST_COLUMNS
from fastml._kernels.ensembles.sampling import Sampler
from fastml._kernels.primitives import simd
from fastml._kernels.primitives.simd import unsigned
from fastml._kernels.trees.cells import Cells, as_cells, value_at
from fastml._runtime.launch import claim, count_blocks, each_on_a_thread, join, parallel

SAMPLED_ROWS = 200_000
BLOCK_ROWS = 512
SKIPPED_FROM_COLUMNS, MOST_UNUSUAL = 32, 0.25
THREADS_FROM_VALUES, THREADS_FROM_ROWS = 2**19, 2**14


class Binning(NamedTuple):
    edges: np.ndarray  # (n_columns, 256): the greatest value of each bin, then inf; for categories, their codes
    counts: np.ndarray  # of each column's bins
    is_category: np.ndarray


def _midpoints(lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    middles = lows.astype(np.float64) / 2 + highs.astype(np.float64) / 2
    return np.where((lows <= middles) & (middles < highs), middles, lows)


def _number_edges(values: np.ndarray, weights: np.ndarray | None, most: int) -> np.ndarray:
    """Between all distinct values if they are few enough, and otherwise at equal shares of the weight."""
    order = None if weights is None else np.argsort(values)
    values = np.sort(values) if order is None else values[order]
    values = values[: values.searchsorted(values.dtype.type(np.nan))]
    rises = values[1:] != values[:-1]
    if np.count_nonzero(rises) < most:
        places = np.flatnonzero(rises)
        return _midpoints(values[places], values[places + 1])
    if weights is None or order is None:
        lows, highs = ((np.arange(1, most) * len(values) - past) // most for past in (1, 0))
    else:
        running = weights[order[: len(values)]].cumsum()
        shares = np.arange(1, most) * running[-1] / most
        lows, highs = (running.searchsorted(shares * (1 + slack)) for slack in (-(2.0**-44), 2.0**-44))
    return np.unique(_midpoints(values[lows], values[highs]))


def _frequent_codes(values: np.ndarray, weights: np.ndarray | None, most: int) -> np.ndarray:
    known = ~np.isnan(values)
    totals = np.bincount(values[known].astype(np.intp), None if weights is None else weights[known])
    return np.sort(np.argsort(-totals, kind="stable")[: min(most, np.count_nonzero(totals))])


def find_bins(X: np.ndarray, weights: np.ndarray | None, is_category: np.ndarray, most: int, seed: int) -> Binning:
    sample, sample_weights = X, weights
    if len(X) > SAMPLED_ROWS:
        rows = Sampler(len(X), SAMPLED_ROWS, False, None).rows(seed)
        sample, sample_weights = X[rows], None if weights is None else weights[rows]

    def cut(column: int) -> np.ndarray:
        if is_category[column]:
            return _frequent_codes(X[:, column], weights, most)
        return _number_edges(sample[:, column], sample_weights, most)

    edges, counts = np.full((X.shape[1], 256), np.inf), np.empty(X.shape[1], np.int64)
    threaded = sample.size >= THREADS_FROM_VALUES and len(sample) >= THREADS_FROM_ROWS
    for column, some in enumerate((each_on_a_thread if threaded else map)(cut, range(X.shape[1]))):
        edges[column, : len(some)], counts[column] = some, len(some) + (not is_category[column])
    return Binning(edges, counts, is_category)


@parallel
def _fill_bins(
    team: np.ndarray, cells: Cells, n: int, binning: Binning, first: int, by_column: np.ndarray, by_row: np.ndarray
) -> None:
    join(team)
    values, places = simd.stack_array(np.float64, None, BLOCK_ROWS), simd.stack_array(np.uint32, None, BLOCK_ROWS)
    for block in claim(team):
        top = block * BLOCK_ROWS
        size = min(BLOCK_ROWS, n - top)
        for column in range(len(binning.counts)):
            edges, missing, start = (
                binning.edges[column],
                binning.counts[column],
                top * cells.row_step + cells.offsets[column],
            )
            for at in range(size):
                values[at], places[at] = value_at(cells.singles, cells.doubles, start + at * cells.row_step), 0
            for power in range(
                simd.highest_bit(missing | 1), -1, -1
            ):  # all the rows take a step of the search together
                pivots = edges[(1 << power) - 1 :]
                for at in range(size):
                    places[at] += np.uint32(pivots[places[at]] < values[at]) << power
            out, exactly = by_column[column][first + top :], binning.is_category[column]
            for at in range(size):
                known = edges[places[at]] == values[at] if exactly else values[at] == values[at]
                out[at] = places[at] if known else missing
            for at in range(size if len(by_row) else 0):
                by_row[unsigned((top + at) * len(binning.counts) + column)] = out[at]


def bin_rows(X: np.ndarray, held: np.ndarray | None, binning: Binning) -> tuple[np.ndarray, np.ndarray]:
    """The bins of X and then `held` by column, and those of X alone by row, flat."""
    by_column = np.empty((X.shape[1], len(X) + (0 if held is None else len(held))), np.uint8)
    by_row = np.zeros(X.size + MOST_COLUMNS, np.uint8)
    for rows, first, out in ((X, 0, by_row), (held, len(X), by_row[:0])):
        if rows is not None:
            _fill_bins(
                count_blocks(len(rows), BLOCK_ROWS),
                4 * rows.size,
                as_cells(rows),
                len(rows),
                binning,
                first,
                by_column,
                out,
            )
    return by_column, by_row


def usual_bins(by_column: np.ndarray) -> np.ndarray:
    """Each column's most frequent bin, padded, if a wide table is mostly those; else nothing."""
    n_columns, sample = len(by_column), by_column[:, :: by_column.shape[1] // 256 + 1]
    if n_columns >= SKIPPED_FROM_COLUMNS:
        counts = np.bincount((sample + 256 * np.arange(n_columns)[:, None]).ravel(), minlength=256 * n_columns).reshape(
            -1, 256
        )
        if counts.max(axis=1).sum() >= (1 - MOST_UNUSUAL) * sample.size:
            return np.append(counts.argmax(axis=1), np.zeros(MOST_COLUMNS)).astype(np.uint8)
    return np.empty(0, np.uint8)
